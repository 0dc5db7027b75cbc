// Runs a kernel body over a grid: on the GPU under nvcc, and on the host under any other compiler.
//
// A plain body has `operator()(int64_t thread)`. One whose threads cooperate has `operator()()`,
// and asks the functions below where it is.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>

#include "cc/core/scalar.h"
#ifndef __CUDACC__
#include "cc/cuda/fibers.h"
#endif

namespace imgops::cuda {

constexpr int kWarpThreads = 32, kBlockThreads = 256;
// What every GPU gives a block without being asked.
constexpr int kMostSharedBytes = 48 << 10;
// Enough threads to keep the largest GPUs busy for several waves.
constexpr int64_t kPlentyOfThreads = 1 << 20;
// Blocks per multiprocessor. Left to choose, the compiler spills to fit one more.
constexpr int kMinBlocks = 3;

#ifdef __CUDACC__

#define IMGOPS_DEVICE __device__ __forceinline__
// Spares each thread a copy of the body. GPUs before Volta lack it.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define IMGOPS_GRID_CONSTANT
#else
#define IMGOPS_GRID_CONSTANT __grid_constant__
#endif

IMGOPS_DEVICE int Thread() { return threadIdx.x; }
IMGOPS_DEVICE int Threads() { return blockDim.x; }
IMGOPS_DEVICE int Block() { return blockIdx.x; }
IMGOPS_DEVICE void Sync() { __syncthreads(); }
IMGOPS_DEVICE void SyncWarp() { __syncwarp(); }
IMGOPS_DEVICE void* SharedMemory() {
  extern __shared__ float4 shared[];
  return shared;
}
// All the lanes of the warp must call it.
template <class T>
IMGOPS_DEVICE T ShuffleXor(T value, int mask) {
  return __shfl_xor_sync(~0u, value, mask);
}

template <class Body>
__global__ void __launch_bounds__(kBlockThreads, kMinBlocks)
    RunThreads(const IMGOPS_GRID_CONSTANT Body body, int64_t threads) {
  const int64_t thread = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (thread < threads) body(thread);
}

template <class Body>
__global__ void __launch_bounds__(Body::kMostThreads, Body::kLeastBlocks)
    RunBlocks(const IMGOPS_GRID_CONSTANT Body body) {
  body();
}

inline void Check(cudaError_t error) {
  if (error != cudaSuccess) {
    throw std::runtime_error(std::string("CUDA launch failed: ") + cudaGetErrorString(error));
  }
}

template <class... Arguments>
void LaunchChecked(void (*kernel)(Arguments...), void* stream, int64_t blocks, int threads,
                   int shared_bytes, Arguments... arguments) {
  void* pointers[] = {&arguments...};
  Check(blocks > INT32_MAX
            ? cudaErrorInvalidConfiguration
            : cudaLaunchKernel(reinterpret_cast<const void*>(kernel), dim3(blocks), dim3(threads),
                               pointers, shared_bytes, static_cast<cudaStream_t>(stream)));
}

template <class Body>
void LaunchThreads(void* stream, int64_t threads, const Body& body) {
  LaunchChecked(RunThreads<Body>, stream, CeilDiv<int64_t>(threads, kBlockThreads), kBlockThreads,
                0, body, threads);
}

// The body states its `kMostThreads`, and the `kLeastBlocks` that should fit a multiprocessor.
template <class Body>
void LaunchBlocks(void* stream, int64_t blocks, int threads, int shared_bytes, const Body& body) {
  LaunchChecked(RunBlocks<Body>, stream, blocks, threads, shared_bytes, body);
}

#else

#define IMGOPS_DEVICE inline

inline int Thread() { return Fibers::Get().thread; }
inline int Threads() { return Fibers::Get().threads; }
inline int Block() { return Fibers::Get().block; }
inline void Sync() { Fibers::Get().SyncBlock(); }
inline void SyncWarp() { Fibers::Get().SyncWarp(); }
inline void* SharedMemory() { return Fibers::Get().shared(); }
template <class T>
T ShuffleXor(T value, int mask) {
  Fibers::Words own{};
  memcpy(own.data(), &value, sizeof value);
  const Fibers::Words* const all = Fibers::Get().Exchange(own);
  memcpy(&value, all[Thread() % kWarpThreads ^ mask].data(), sizeof value);
  return value;
}

inline void RequireLaunchable(bool valid) {
  if (!valid) throw std::runtime_error("CUDA launch failed: invalid configuration");
}

template <class Body>
void LaunchThreads(void*, int64_t threads, const Body& body) {
  RequireLaunchable(threads > 0);
  for (int64_t thread = 0; thread < threads; ++thread) body(thread);
}

template <class Body>
void LaunchBlocks(void*, int64_t blocks, int threads, int shared_bytes, const Body& body) {
  RequireLaunchable(blocks > 0 && threads <= Body::kMostThreads &&
                    shared_bytes <= kMostSharedBytes);
  Fibers::Get().Run(blocks, threads, shared_bytes, body);
}

#endif

// For a body with a `Shared` type and two steps, with a barrier between them.
template <class Body>
struct TwoSteps {
  static constexpr int kMostThreads = kBlockThreads, kLeastBlocks = kMinBlocks;
  Body body;

  IMGOPS_DEVICE void operator()() const {
    auto& shared = *static_cast<typename Body::Shared*>(SharedMemory());
    body.Produce(Block(), Thread(), shared);
    Sync();
    body.Consume(Block(), Thread(), shared);
  }
};

template <class Body>
void LaunchTwoSteps(void* stream, int64_t blocks, const Body& body) {
  LaunchBlocks(stream, blocks, kBlockThreads, sizeof(typename Body::Shared), TwoSteps<Body>{body});
}

}  // namespace imgops::cuda
