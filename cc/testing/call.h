// One call of any kernel, described by a list of integers, so that Python and the fuzzer can drive
// the core without TensorFlow.
#pragma once

#include <string>
#include <vector>

#include "cc/cpu/cpu_kernels.h"

namespace imgops::testing {

enum class Family { kPad, kResize, kPatches, kGlimpse, kCrops, kLocal };
// For crops, kBlend is AddCrops and kBlendMean is DivideByCover. The local family is the filter,
// whose gradient by its second input is the correlation.
enum class Pass { kForward, kAdjoint, kBlend, kBlendMean, kSecondGrad, kShares };

struct Buffers {
  void* image;   // read by kForward, written by the adjoints
  void* result;  // the other way round
  const void* fill_or_weights;
  const float* offsets;
  const int64_t* seed_or_corners;
  void* second_grad;  // of the offsets or the weights
};

// The lists in `arguments`, by family:
//   pad      paddings, modes, {contiguous, strict}
//   resize   size, {rule}
//   patches  kernel, strides, dilations, pads, {same}
//   glimpse  size, the shape of offsets, derivative, {centered, normalized, bilinear, noise}
//   crops    size, the shape of corners, margin, {indexed}
//   local    those of patches, upsample, {inside, groups}
struct Call {
  Family family;
  Pass pass;
  Element element;
  bool channels_last;
  Shape image;
  std::vector<Shape> arguments;

  // Throws std::invalid_argument as the ops would.
  Shape ResultShape() const;
  // The shape function of the adjoint, which should lead back to `image`.
  Shape ImageShape(const Shape& result) const;
  // Of a glimpse's offsets, the corners of crops, or a filter's weights.
  Shape SecondShape() const;
  void Run(const Kernels& kernels, const Buffers& buffers) const;
};

// `backend` is an instruction set, which a method may follow, as in "avx2:sweep".
void VisitCpu(const std::string& backend, int threads,
              const std::function<void(const Kernels&)>& visit);

// `words` is: family, pass, scalar, parts, channels_last, then lists that each begin with their
// length: the image's shape and the arguments.
Call Decode(const int64_t* words, int64_t count);

}  // namespace imgops::testing
