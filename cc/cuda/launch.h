// Runs a kernel body over a grid: on the GPU under nvcc, and in a loop under any other compiler.
//
// A plain body has `operator()(int64_t thread)`. A body whose threads cooperate has a `Shared`
// type and two steps, `Produce` and `Consume`, with a barrier between them.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>

#include "cc/core/host_device.h"
#ifndef __CUDACC__
#include "cc/cuda/traffic.h"
#endif

namespace imgops::cuda {

constexpr int kBlockThreads = 256;
// Enough threads to keep the largest GPUs busy for several waves.
constexpr int64_t kPlentyOfThreads = 1 << 20;

#ifdef __CUDACC__

// Spares each thread a copy of the body. GPUs before Volta lack it.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#define IMGOPS_GRID_CONSTANT
#else
#define IMGOPS_GRID_CONSTANT __grid_constant__
#endif

// Blocks per multiprocessor. Left to choose, the compiler spills to fit one more.
constexpr int kMinBlocks = 3;

template <class Body>
__global__ void __launch_bounds__(kBlockThreads, kMinBlocks)
    RunThreads(const IMGOPS_GRID_CONSTANT Body body, int64_t threads) {
  const int64_t thread = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (thread < threads) body(thread);
}

template <class Body>
__global__ void __launch_bounds__(kBlockThreads, kMinBlocks)
    RunBlocks(const IMGOPS_GRID_CONSTANT Body body) {
  __shared__ typename Body::Shared shared;
  body.Produce(blockIdx.x, threadIdx.x, shared);
  __syncthreads();
  body.Consume(blockIdx.x, threadIdx.x, shared);
}

inline void Check(cudaError_t error) {
  if (error != cudaSuccess) {
    throw std::runtime_error(std::string("CUDA launch failed: ") + cudaGetErrorString(error));
  }
}

template <class... Arguments>
void LaunchChecked(void (*kernel)(Arguments...), void* stream, int64_t blocks,
                   Arguments... arguments) {
  void* pointers[] = {&arguments...};
  Check(blocks > INT32_MAX ? cudaErrorInvalidConfiguration
                           : cudaLaunchKernel(reinterpret_cast<const void*>(kernel), dim3(blocks),
                                              dim3(kBlockThreads), pointers, 0,
                                              static_cast<cudaStream_t>(stream)));
}

template <class Body>
void LaunchThreads(void* stream, int64_t threads, const Body& body) {
  LaunchChecked(RunThreads<Body>, stream, CeilDiv<int64_t>(threads, kBlockThreads), body, threads);
}

template <class Body>
void LaunchBlocks(void* stream, int64_t blocks, const Body& body) {
  LaunchChecked(RunBlocks<Body>, stream, blocks, body);
}

#else

inline void RejectEmptyGrid(int64_t size) {
  if (size < 1) throw std::runtime_error("CUDA launch failed: empty grid");
}

template <class Step>
void ForEachThread(int64_t threads, const Step& step) {
  TrafficCounter* const counter = TrafficCounter::current;
  for (int64_t thread = 0; thread < threads; ++thread) {
    if (counter) counter->BeginThread(thread);
    step(thread);
  }
}

template <class Body>
void LaunchThreads(void*, int64_t threads, const Body& body) {
  RejectEmptyGrid(threads);
  ForEachThread(threads, body);
}

template <class Body>
void LaunchBlocks(void*, int64_t blocks, const Body& body) {
  RejectEmptyGrid(blocks);
  typename Body::Shared shared;
  for (int64_t block = 0; block < blocks; ++block) {
    memset(&shared, 0xff, sizeof shared);  // a GPU does not clear it either
    ForEachThread(kBlockThreads, [&](int thread) { body.Produce(block, thread, shared); });
    ForEachThread(kBlockThreads, [&](int thread) { body.Consume(block, thread, shared); });
  }
}

#endif

}  // namespace imgops::cuda
