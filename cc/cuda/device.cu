// What the host asks of the device, apart from launches.
#include "cc/cuda/cuda_kernels.h"
#include "cc/cuda/launch.h"

namespace imgops::cuda {

bool CudaKernels::IsTrue(const void* flag) const {
#ifdef __CUDACC__
  uint8_t value = 0;
  const auto stream = static_cast<cudaStream_t>(stream_);
  Check(cudaMemcpyAsync(&value, flag, 1, cudaMemcpyDeviceToHost, stream));
  Check(cudaStreamSynchronize(stream));
  return value;
#else
  return *static_cast<const uint8_t*>(flag);
#endif
}

}  // namespace imgops::cuda
