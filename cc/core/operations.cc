#include "cc/core/operations.h"

#include <algorithm>
#include <cctype>

namespace imgops {
namespace {

struct Requirement {
  std::string message;
};

void ReadSpec(const Attributes& a, Requirement* spec) {
  spec->message = a.Word("message");
  const auto is_plain = [](unsigned char c) { return c == '_' || (c < 128 && std::isalnum(c)); };
  Require(std::all_of(spec->message.begin(), spec->message.end(), is_plain),
          "message must hold only letters, digits and underscores");
}

// An assertion that XLA keeps.
void Assert(const Requirement& spec, const Invocation& op) {
  RequireShape("condition", op.shape(0), {});
  if (void* y = op.Output({})) {
    Require(op.kernels().IsTrue(op.Data(0)), spec.message);
    op.kernels().Gather(IndexMap::Separable({Axis::Identity(1)}), op.element(), op.Data(0), nullptr,
                        y);
  }
}

}  // namespace

const std::vector<OperationKind>& OperationKinds() {
  static const auto* const kinds = [] {
    auto* all =
        new std::vector<OperationKind>{{IMGOPS_KIND(Assert, Requirement), {}, {"condition", "y"}}};
    for (const auto& family : {MapOperations(), BoxOperations(), LocalOperations(),
                               AttentionOperations(), SampleOperations()}) {
      all->insert(all->end(), family.begin(), family.end());
    }
    return all;
  }();
  return *kinds;
}

const OperationKind& FindOperation(std::string_view name) {
  for (const OperationKind& kind : OperationKinds()) {
    if (name == kind.name) return kind;
  }
  throw std::invalid_argument("unknown op '" + std::string(name) + "'");
}

}  // namespace imgops
