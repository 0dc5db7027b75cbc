#include "cc/testing/call.h"

#include "cc/core/pad.h"
#include "cc/core/patches.h"
#include "cc/core/resize.h"
#include "cc/testing/thread_per_task.h"

namespace imgops::testing {
namespace {

PadSpec Pad(const Call& call) {
  const Shape& flags = call.arguments[2];
  PadSpec spec{{}, flags[0] != 0, flags[1] != 0, call.channels_last};
  for (int64_t mode : call.arguments[1]) spec.modes.push_back(static_cast<PadMode>(mode));
  return spec;
}

ResizeSpec Resize(const Call& call) {
  return {static_cast<AxisRule>(call.arguments[1][0]), call.channels_last};
}

PatchSpec Patches(const Call& call) {
  const auto& lists = call.arguments;
  return {lists[0], lists[1], lists[2], lists[3], lists[4][0] != 0, call.channels_last};
}

GlimpseSpec Glimpse(const Call& call) {
  const Shape& flags = call.arguments[3];
  return {call.arguments[0], call.arguments[2], flags[0] != 0,
          flags[1] != 0,     flags[2] != 0,     static_cast<Noise>(flags[3]),
          call.channels_last};
}

void RunGlimpse(const Call& call, const Kernels& kernels, const Buffers& b) {
  const GlimpseMap map = Glimpse(call).Map(call.image, call.arguments[1], call.element);
  const Scalar scalar = call.element.scalar;
  if (call.pass == Pass::kForward) {
    kernels.Glimpse(map, scalar, b.image, b.offsets, b.seed_or_corners, b.result);
  } else if (call.pass == Pass::kAdjoint) {
    kernels.GlimpseGrad(map, scalar, b.result, b.offsets, b.image);
  } else {
    kernels.GlimpseOffsetsGrad(map, scalar, b.image, b.offsets, b.seed_or_corners, b.result,
                               static_cast<float*>(b.second_grad));
  }
}

LocalSpec Local(const Call& call) {
  return {Patches(call), call.arguments[6][0] != 0, call.arguments[6][1], call.arguments[5]};
}

void RunLocal(const Call& call, const Kernels& kernels, const Buffers& b) {
  LocalCall local{Local(call).Map(call.image),
                  call.element.scalar,
                  LocalTensor::kWeights,
                  b.second_grad,
                  b.fill_or_weights,
                  b.result,
                  b.image};
  if (call.pass == Pass::kForward) local.written = LocalTensor::kValues, local.output = b.result;
  if (call.pass == Pass::kAdjoint) local.written = LocalTensor::kImage, local.output = b.image;
  kernels.Local(local);
}

CropSpec Crops(const Call& call) {
  RequireWithin("size", call.arguments[0], 1);
  return {call.arguments[0], call.arguments[3][0] != 0, call.channels_last};
}

void RunCrops(const Call& call, const Kernels& kernels, const Buffers& b) {
  const bool blends = call.pass == Pass::kBlend || call.pass == Pass::kBlendMean;
  const CropMap map = Crops(call).Map(call.image, call.arguments[1], call.element,
                                      blends ? call.arguments[2] : Shape{});
  const Scalar scalar = call.element.scalar;
  const int64_t* const corners = b.seed_or_corners;
  if (call.pass == Pass::kForward) {
    kernels.Crop(map, call.element, b.image, corners, b.fill_or_weights, b.result);
  } else if (call.pass == Pass::kAdjoint) {
    kernels.CropGrad(map, scalar, b.result, corners, b.image);
  } else if (call.pass == Pass::kBlend) {
    kernels.AddCrops(map, scalar, b.result, corners, b.fill_or_weights, b.image);
  } else {
    kernels.DivideByCover(map, scalar, corners, b.fill_or_weights, b.image);
  }
}

}  // namespace

Call Decode(const int64_t* words, int64_t count) {
  Call call{static_cast<Family>(words[0]),
            static_cast<Pass>(words[1]),
            {static_cast<Scalar>(words[2]), static_cast<int>(words[3])},
            words[4] != 0,
            Shape(words + 6, words + 6 + words[5]),
            {}};
  for (const int64_t* list = words + 6 + words[5]; list < words + count; list += 1 + *list) {
    call.arguments.emplace_back(list + 1, list + 1 + *list);
  }
  return call;
}

Shape Call::SecondShape() const {
  if (family == Family::kLocal) return Local(*this).ShapeOf(LocalTensor::kWeights, image);
  return family >= Family::kGlimpse ? arguments[1] : Shape{0};
}

Shape Call::ResultShape() const {
  if (family == Family::kLocal)
    return SecondShape(), Local(*this).ShapeOf(LocalTensor::kValues, image);
  if (family == Family::kCrops) return Crops(*this).CropsShape(image, arguments[1]);
  if (family == Family::kPad) return Pad(*this).OutputShape(image, arguments[0]);
  if (family == Family::kResize) return Resize(*this).OutputShape(image, arguments[0]);
  if (family == Family::kPatches) return Patches(*this).ColumnsShape(image);
  return Glimpse(*this).OutputShape(image, arguments[1]);
}

Shape Call::ImageShape(const Shape& result) const {
  if (family == Family::kPad) return Pad(*this).ImageShape(result, arguments[0]);
  if (family == Family::kCrops) {
    Shape size = image;
    if (size.size() >= 2) size.erase(channels_last ? size.end() - 1 : size.begin() + 1);
    if (!size.empty() && !Crops(*this).indexed) size.erase(size.begin());
    return Crops(*this).ImageShape(result, arguments[1], size);
  }
  const bool signals =
      image.size() == 3 && (family == Family::kPatches || family == Family::kLocal);
  const ptrdiff_t count = Min<ptrdiff_t>(image.size() == 5 ? 3 : 2 - signals, image.size());
  const auto end = image.end() - (channels_last && image.end() - count > image.begin());
  const Shape size(end - count, end);
  if (family == Family::kLocal) return Local(*this).ImageShape(result, size);
  if (family == Family::kResize) return Resize(*this).OutputShape(result, size);
  if (family == Family::kPatches) return Patches(*this).ImageShape(result, size);
  return Glimpse(*this).ImageShape(result, arguments[1], size);
}

void VisitCpu(const std::string& backend, int threads,
              const std::function<void(const Kernels&)>& visit) {
  const size_t colon = Min(backend.find(':'), backend.size());
  const auto method = ParseChoice<cpu::Method>(
      "method", backend.substr(colon),
      {"", ":tables", ":runs", ":shuffles", ":transpose", ":streaming", ":sweep"});
  visit(cpu::CpuKernels(ThreadPerTask(threads), cpu::FindIsa(backend.substr(0, colon)), method));
}

void Call::Run(const Kernels& kernels, const Buffers& b) const {
  const Shape result = ResultShape();
  const bool gathers = pass == Pass::kForward || pass == Pass::kShares;
  if (Product(gathers ? result : pass == Pass::kSecondGrad ? SecondShape() : image) == 0) return;
  if (family == Family::kLocal) return RunLocal(*this, kernels, b);
  if (family == Family::kGlimpse) return RunGlimpse(*this, kernels, b);
  if (family == Family::kCrops) return RunCrops(*this, kernels, b);

  const IndexMap map = family == Family::kPad      ? Pad(*this).Map(image, arguments[0])
                       : family == Family::kResize ? Resize(*this).Map(image, result)
                                                   : Patches(*this).Map(image);
  if (pass == Pass::kForward) {
    kernels.Gather(map, element, b.image, b.fill_or_weights, b.result);
  } else if (pass == Pass::kAdjoint) {
    kernels.Sum(map, element, b.result, b.image);
  } else if (pass == Pass::kShares) {
    kernels.GatherShares(map, element, b.image, b.result);
  } else {
    kernels.Blend(map, element, b.result, {b.fill_or_weights, pass == Pass::kBlendMean}, b.image);
  }
}

}  // namespace imgops::testing
