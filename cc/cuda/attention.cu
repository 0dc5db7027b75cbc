// Fused attention on a GPU: the choice of kernel.
#include "cc/core/plain_attention.h"
#include "cc/cuda/attention.h"
#include "cc/cuda/cuda_kernels.h"
#include "cc/cuda/pack.h"

namespace imgops::cuda {
namespace {

bool HasTensorCores() {
#ifndef IMGOPS_TENSOR_CORES
  return false;
#elif defined(__CUDACC__)
  int device = 0, major = 0;
  Check(cudaGetDevice(&device));
  Check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
  return major >= 8;
#else
  return true;
#endif
}

bool SuitsTensorCores(const AttentionCall& call) {
  for (const void* tensor :
       std::initializer_list<const void*>{call.query, call.key, call.value, call.result, call.dy,
                                          call.dquery, call.dkey, call.dvalue}) {
    if (!IsAligned(tensor, 16)) return false;
  }
  return call.tokens() > 0 && call.tokens() <= 1 << 27 &&
         AttentionBlocks(call).shared_bytes(true) <= kMostSharedBytes && HasTensorCores();
}

}  // namespace

void CudaKernels::Attend(const AttentionCall& call) const {
  const auto for_each = [&](int64_t count, const auto& body) {
    LaunchThreads(stream_, count, body);
  };
  const auto floats = [&](int64_t count) {
    return static_cast<float*>(count ? scratch_(count * sizeof(float)) : nullptr);
  };
  if (always_64_bit_ || !SuitsTensorCores(call)) {
    return PlainAttention::Run(call, floats(PlainAttention::Scratch(call)), for_each);
  }
  AttentionBlocks blocks(call);
  if (call.is_gradient()) {
    blocks.deltas = floats(call.tokens() + blocks.slots() * call.bias_values());
    blocks.partial = blocks.deltas + call.tokens();
  }
  AttendOnTensorCores(stream_, blocks);
  if (call.dbias)
    SumSlots(for_each, blocks.partial, blocks.slots(), call.bias_values(), call.dbias);
}

}  // namespace imgops::cuda
