// The kernels whose positions are data, glimpses and crops, on the CPU.
#include "cc/cpu/boxes/loops.h"
#include "cc/cpu/cpu_kernels.h"
#include "cc/cpu/memory.h"

namespace imgops::cpu {
namespace {

// Where the boxes lie is data. So many of a glimpse's values are taken to be noise.
constexpr double kShareOutside = 0.5;

BoxPlan Glimpses(const GlimpseMap& map, Scalar scalar, const float* offsets, const int64_t* seed) {
  return {AtOffsets{map, offsets}.AsCrops(), scalar, nullptr, &map, offsets, seed};
}

int64_t BytesOfBoxes(const BoxPlan& plan) {
  return plan.map.crops * plan.rows() * plan.row_values() * Element{plan.scalar}.bytes();
}

Work WorkOf(const BoxPlan& plan) {
  const double values = plan.rows() * plan.row_values();
  Work box = plan.WorkOfBox(plan.IsTiny());
  if (plan.seed && plan.glimpse->noise != Noise::kZero) {
    const bool uniform = plan.glimpse->noise == Noise::kUniform;
    box.Add(uniform ? kUniformNoise : kGaussianNoise, kShareOutside * values);
  }
  return Work().Add(box, plan.map.crops).Add(kByte, 2 * BytesOfBoxes(plan));
}

void Cut(const ThreadPool& pool, Isa isa, const BoxPlan& plan, const void* images,
         const FillPattern& fill, void* boxes) {
  AskForHugePages(boxes, BytesOfBoxes(plan));
  RunWorkers(pool, plan.map.crops * plan.pieces(), WorkOf(plan), [&](WorkQueue& queue) {
    BoxLoopsFor(isa).cut(plan, queue, images, fill.bytes, boxes);
  });
}

enum class Writes { kAll, kCovered };

void RunBands(const ThreadPool& pool, BandLoop loop, const BoxPlan& plan, Writes writes,
              const void* boxes, const void* weights, void* images) {
  const int64_t values = plan.map.images * plan.map.planes * plan.plane_values();
  const int64_t bytes = writes == Writes::kAll ? values * Element{plan.scalar}.bytes() : 0;
  AskForHugePages(images, bytes);
  const Bands bands(pool, plan, writes == Writes::kAll);
  RunWorkers(pool, bands.count() * plan.map.planes, WorkOf(plan).Add(kByte, bytes),
             [&](WorkQueue& queue) { loop({plan, bands, boxes, weights, images}, queue); });
}

}  // namespace

void CpuKernels::Glimpse(const GlimpseMap& map, Scalar scalar, const void* image,
                         const float* offsets, const int64_t* seed, void* glimpses) const {
  Cut(pool_, isa_, Glimpses(map, scalar, offsets, seed), image, {nullptr, {scalar}}, glimpses);
}

void CpuKernels::GlimpseGrad(const GlimpseMap& map, Scalar scalar, const void* glimpses,
                             const float* offsets, void* image) const {
  RunBands(pool_, BoxLoopsFor(isa_).gradient, Glimpses(map, scalar, offsets, nullptr), Writes::kAll,
           glimpses, nullptr, image);
}

void CpuKernels::GlimpseOffsetsGrad(const GlimpseMap& map, Scalar scalar, const void* image,
                                    const float* offsets, const int64_t* seed, const void* glimpses,
                                    float* offsets_grad) const {
  const BoxPlan plan = Glimpses(map, scalar, offsets, seed);
  if (BytesOfBoxes(plan) == 0)
    return void(memset(offsets_grad, 0, 2 * plan.map.crops * sizeof(float)));
  RunWorkers(pool_, plan.map.crops, WorkOf(plan), [&](WorkQueue& queue) {
    BoxLoopsFor(isa_).offsets_grad(plan, queue, image, glimpses, offsets_grad);
  });
}

void CpuKernels::Crop(const CropMap& map, Element element, const void* image,
                      const int64_t* corners, const void* fill, void* crops) const {
  Cut(pool_, isa_, {map, element.scalar, corners}, image, {fill, element}, crops);
}

void CpuKernels::CropGrad(const CropMap& map, Scalar scalar, const void* crops,
                          const int64_t* corners, void* image) const {
  RunBands(pool_, BoxLoopsFor(isa_).gradient, {map, scalar, corners}, Writes::kAll, crops, nullptr,
           image);
}

void CpuKernels::AddCrops(const CropMap& map, Scalar scalar, const void* crops,
                          const int64_t* corners, const void* weights, void* image) const {
  RunBands(pool_, BoxLoopsFor(isa_).add_weighted, {map, scalar, corners}, Writes::kCovered, crops,
           weights, image);
}

void CpuKernels::DivideByCover(const CropMap& map, Scalar scalar, const int64_t* corners,
                               const void* weights, void* image) const {
  RunBands(pool_, BoxLoopsFor(isa_).divide_by_cover, {map, scalar, corners}, Writes::kAll, nullptr,
           weights, image);
}

}  // namespace imgops::cpu
