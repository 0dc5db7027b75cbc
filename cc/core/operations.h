// The ops, for any framework. Each checks its inputs with the geometry, and then calls a kernel.
#pragma once

#include <functional>
#include <string_view>

#include "cc/core/invocation.h"
#include "cc/core/pad.h"
#include "cc/core/patches.h"
#include "cc/core/resize.h"

namespace imgops {

// Throws std::invalid_argument for bad inputs, before it asks for its output.
using Operation = std::function<void(const Invocation&)>;

struct OperationKind {
  const char* name;
  Operation (*bind)(const Attributes&);
  std::vector<const char*> sizes;    // the inputs that the host reads
  std::vector<const char*> tensors;  // the other inputs, and the output
};

const std::vector<OperationKind>& OperationKinds();
const OperationKind& FindOperation(std::string_view name);

// Each family's rows, from its own file.
std::vector<OperationKind> MapOperations(), BoxOperations(), LocalOperations(),
    AttentionOperations(), SampleOperations();

template <class Spec, void (*kRun)(const Spec&, const Invocation&)>
Operation Bind(const Attributes& attributes) {
  Spec spec;
  ReadSpec(attributes, &spec);
  return [spec](const Invocation& op) { kRun(spec, op); };
}

#define IMGOPS_KIND(name, Spec) "Imgops>" #name, Bind<Spec, name>

void ReadSpec(const Attributes& attributes, PadSpec* spec);
void ReadSpec(const Attributes& attributes, ResizeSpec* spec);
void ReadSpec(const Attributes& attributes, PatchSpec* spec);
void ReadSpec(const Attributes& attributes, GlimpseSpec* spec);
void ReadSpec(const Attributes& attributes, CropSpec* spec);
void ReadSpec(const Attributes& attributes, LocalSpec* spec);
void ReadSpec(const Attributes& attributes, AttentionSpec* spec);
void ReadSpec(const Attributes& attributes, SampleSpec* spec);

}  // namespace imgops
