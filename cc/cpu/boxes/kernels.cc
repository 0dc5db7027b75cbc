// Glimpses and crops on the CPU: chooses how a call runs, and hands it to the threads.
#include "cc/cpu/boxes/loops.h"
#include "cc/cpu/cpu_kernels.h"
#include "cc/cpu/memory.h"

namespace imgops::cpu {
namespace {

// Where the boxes lie is data. So many of a glimpse's values are taken to be noise.
constexpr double kShareOutside = 0.5;
// A thread places each box anew for the planes that it takes, which so many values outweigh.
constexpr int64_t kValuesPerPlacing = 1024;

BoxPlan Glimpses(const GlimpseMap& map, Scalar scalar, const float* offsets, const int64_t* seed) {
  return {AtOffsets{map, offsets}.AsCrops(), scalar, nullptr, &map, offsets, seed};
}

int64_t BytesOfImages(const BoxPlan& plan) {
  return plan.map.images * plan.map.planes * plan.plane_values() * Element{plan.scalar}.bytes();
}

int64_t BytesOfBoxes(const BoxPlan& plan) {
  return plan.map.crops * plan.rows() * plan.row_values() * Element{plan.scalar}.bytes();
}

// Tiny boxes go value by value, in blocks that `at_once` of them may leave part empty.
Work WorkOf(const BoxPlan& plan, double at_once) {
  const CropMap& map = plan.map;
  const double rows = map.planes * map.size[0] * map.size[1], passes = 1 + plan.rim();
  const double points = rows * map.size[2] * map.channels;
  Work box;
  if (plan.tiny) {
    box.Add(Work().Add(kTinyBox, 1).Add(kPoint, points * passes), Max(kTinyBlock / at_once, 1.0));
  } else {
    box.Add(kBoxPiece, plan.pieces() * passes).Add(kBoxRow, rows * passes);
    box.Add(kBlendedValue, plan.rim() * points);
  }
  if (plan.IsNoisy()) {
    const bool uniform = plan.glimpse->noise == Noise::kUniform;
    box.Add(uniform ? kUniformNoise : kGaussianNoise, kShareOutside * points);
  }
  const int64_t bytes = BytesOfBoxes(plan);
  const bool cached = BytesOfImages(plan) <= kCacheBytes;
  return Work().Add(box, map.crops).Add(kByte, 2 * bytes).Add(kUncachedByte, cached ? 0 : bytes);
}

// Sets `plan->tiny` to what takes less time. Tiny boxes count in 32 bits.
Work Choose(BoxPlan* plan, double at_once = kTinyBlock) {
  const CropMap& map = plan->map;
  const Work by_rows = WorkOf(*plan, at_once);
  const int64_t image_values = map.images * map.planes * plan->plane_values();
  plan->tiny = map.crop_pixels() * map.channels * map.planes <= kMaxPoints && 0 < image_values &&
               image_values < 1 << 30;
  const Work by_values = WorkOf(*plan, at_once);
  plan->tiny &= by_values.nanoseconds() < by_rows.nanoseconds();
  return plan->tiny ? by_values : by_rows;
}

void Cut(const ThreadPool& pool, Isa isa, BoxPlan plan, const void* images, const FillPattern& fill,
         void* boxes) {
  AskForHugePages(boxes, BytesOfBoxes(plan));
  RunWorkers(pool, plan.map.crops * plan.pieces(), Choose(&plan), [&](WorkQueue& queue) {
    BoxLoopsFor(isa).cut(plan, queue, images, fill.bytes, boxes);
  });
}

enum class Writes { kAll, kCovered };

void RunBands(const ThreadPool& pool, BandLoop loop, BoxPlan plan, Writes writes, const void* boxes,
              const void* weights, void* images) {
  const int64_t bytes = writes == Writes::kAll ? BytesOfImages(plan) : 0;
  AskForHugePages(images, bytes);
  const Bands bands(pool, plan, writes == Writes::kAll);
  const double per_band = (plan.map.crops + 1.0) / (bands.count() + 1);
  const int64_t planes = bands.count() * plan.map.planes;
  const int64_t per_item =
      Max<int64_t>(Min(kValuesPerPlacing / plan.map.crop_pixels() / plan.map.channels,
                       Min(plan.map.planes, CeilDiv<int64_t>(planes, pool.size()))),
                   1);
  RunWorkers(
      pool, CeilDiv(planes, per_item), Choose(&plan, per_band).Add(kByte, bytes),
      [&](WorkQueue& queue) { loop({plan, bands, boxes, weights, images, per_item}, queue); });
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
  BoxPlan plan = Glimpses(map, scalar, offsets, seed);
  if (BytesOfBoxes(plan) == 0)
    return void(memset(offsets_grad, 0, 2 * plan.map.crops * sizeof(float)));
  RunWorkers(pool_, plan.map.crops, Choose(&plan), [&](WorkQueue& queue) {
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
