#include "cc/core/operations.h"

namespace imgops {

const std::vector<OperationKind>& OperationKinds() {
  static const auto* const kinds = [] {
    auto* all = new std::vector<OperationKind>;
    for (const auto& family : {MapOperations(), BoxOperations(), LocalOperations()}) {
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
