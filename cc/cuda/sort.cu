#include "cc/cuda/launch.h"
#include "cc/cuda/layout.h"
#include "cc/cuda/sort.h"

#ifdef __CUDACC__
// TensorFlow's own CUB may be another version, under the same names.
#define THRUST_CUB_WRAPPED_NAMESPACE imgops_cub
#include <cub/device/device_radix_sort.cuh>
#else
#include <algorithm>
#include <numeric>
#include <vector>
#endif

namespace imgops::cuda {

Sort::Sort(int64_t count, uint32_t largest)
    : count_(count), bits_(32 - __builtin_clz(largest | 1)) {
  if (count > INT32_MAX) throw std::invalid_argument("a GPU sorts 2^31 - 1 boxes at most");
  Run(nullptr);  // which, without memory, only finds how much it needs
}

int64_t Sort::bytes() const { return 4 * Padded(count_ * sizeof(uint32_t)) + Padded(spare_bytes_); }

uint32_t* Sort::List(int index) const {
  return memory_ ? reinterpret_cast<uint32_t*>(memory_ + index * Padded(count_ * sizeof(uint32_t)))
                 : nullptr;
}

#ifdef __CUDACC__

void Sort::Run(void* stream) {
  namespace cub = imgops_cub::cub;
  cub::DoubleBuffer<uint32_t> keys(List(0), List(1)), numbers(List(2), List(3));
  Check(cub::DeviceRadixSort::SortPairs(List(4), spare_bytes_, keys, numbers, count_, 0, bits_,
                                        static_cast<cudaStream_t>(stream)));
  if (memory_) current_ = keys.selector;
}

void Clear(void* stream, void* memory, int64_t bytes) {
  Check(cudaMemsetAsync(memory, 0, bytes, static_cast<cudaStream_t>(stream)));
}

#else

void Sort::Run(void*) {
  if (!memory_) return;
  std::vector<int> order(count_);
  std::iota(order.begin(), order.end(), 0);
  const auto key = [&](int i) { return keys()[i] & (~0u >> (32 - bits_)); };
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return key(a) < key(b); });
  for (int i = 0; i < count_; ++i) List(1)[i] = keys()[order[i]], List(3)[i] = numbers()[order[i]];
  current_ = 1;
}

void Clear(void*, void* memory, int64_t bytes) { memset(memory, 0, bytes); }

#endif

}  // namespace imgops::cuda
