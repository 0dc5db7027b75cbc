// The kernels whose positions are data, glimpses and crops, on the CPU.
#include "cc/core/glimpse_view.h"
#include "cc/cpu/cpu_kernels.h"
#include "cc/cpu/pages.h"

namespace imgops::cpu {
namespace {

template <class Output, class Loop>
void RunLoop(const ThreadPool& pool, Loop loop, const GlimpseInputs& inputs, int64_t count,
             int64_t item_values, Output* out) {
  const int64_t bytes = count * item_values * Element{inputs.scalar}.bytes();
  if constexpr (std::is_void_v<Output>) AskForHugePages(out, bytes);
  RunWorkers(pool, count, (inputs.map.bilinear ? 4 : 2) * bytes, [&](WorkQueue& queue) {
    for (int64_t begin, end; queue.Take(&begin, &end);) loop(inputs, begin, end, out);
  });
}

enum class Writes { kAll, kCovered };

template <class Placer, class Loop>
void RunBands(const ThreadPool& pool, const CropMap& map, Scalar scalar, const Placer& placer,
              Writes writes, void* images, const Loop& loop) {
  const int scalar_bytes = Element{scalar}.bytes();
  const int64_t pixel_bytes = map.planes * map.channels * scalar_bytes;
  const int64_t image_bytes =
      writes == Writes::kAll ? map.images * map.image_pixels() * pixel_bytes : 0;
  AskForHugePages(images, image_bytes);
  const Bands bands(map, placer, scalar_bytes, writes == Writes::kAll);
  // A crop is read, and so are the sums that it lands on.
  const int64_t traffic = image_bytes + 2 * map.crops * map.crop_pixels() * pixel_bytes;
  RunWorkers(pool, bands.count() * map.planes, traffic, [&](WorkQueue& queue) {
    for (int64_t begin, end; queue.Take(&begin, &end);) loop(BandRange{map, bands, begin, end});
  });
}

}  // namespace

void CpuKernels::Glimpse(const GlimpseMap& map, Scalar scalar, const void* image,
                         const float* offsets, const int64_t* seed, void* glimpses) const {
  RunLoop(pool_, isa_.glimpse_rows, {map, scalar, image, offsets, seed, nullptr},
          map.images * map.glimpses * map.planes * map.y.size, map.glimpse_row(), glimpses);
}

void CpuKernels::GlimpseGrad(const GlimpseMap& map, Scalar scalar, const void* glimpses,
                             const float* offsets, void* image) const {
  const AtOffsets placer{map, offsets};
  const CropMap crops = placer.AsCrops();
  RunBands(pool_, crops, scalar, placer, Writes::kAll, image, [&](const BandRange& range) {
    if (!map.bilinear)
      return isa_.crop_grad_bands(range, {crops, scalar, glimpses, nullptr, nullptr}, image);
    isa_.bilinear_grad_bands(range, {map, scalar, nullptr, offsets, nullptr, glimpses}, image);
  });
}

void CpuKernels::GlimpseOffsetsGrad(const GlimpseMap& map, Scalar scalar, const void* image,
                                    const float* offsets, const int64_t* seed, const void* glimpses,
                                    float* offsets_grad) const {
  RunLoop(pool_, isa_.offsets_grad, {map, scalar, image, offsets, seed, glimpses},
          map.images * map.glimpses, map.planes * map.y.size * map.glimpse_row(), offsets_grad);
}

void CpuKernels::Crop(const CropMap& map, Element element, const void* image,
                      const int64_t* corners, const void* fill, void* crops) const {
  const FillPattern pattern(fill, element);
  const CropInputs inputs{map, element.scalar, image, corners, nullptr};
  const int64_t rows = map.crops * map.planes * map.size[0] * map.size[1];
  const int64_t bytes = rows * map.size[2] * map.channels * element.scalar_bytes();
  AskForHugePages(crops, bytes);
  RunWorkers(pool_, rows, 2 * bytes, [&](WorkQueue& queue) {
    for (int64_t begin, end; queue.Take(&begin, &end);)
      isa_.crop_rows(inputs, begin, end, pattern.bytes, crops);
  });
}

void CpuKernels::CropGrad(const CropMap& map, Scalar scalar, const void* crops,
                          const int64_t* corners, void* image) const {
  RunBands(pool_, map, scalar, AtCorners{corners}, Writes::kAll, image,
           [&](const BandRange& range) {
             isa_.crop_grad_bands(range, {map, scalar, crops, corners, nullptr}, image);
           });
}

void CpuKernels::AddCrops(const CropMap& map, Scalar scalar, const void* crops,
                          const int64_t* corners, const void* weights, void* image) const {
  RunBands(pool_, map, scalar, AtCorners{corners}, Writes::kCovered, image,
           [&](const BandRange& range) {
             isa_.add_crops_bands(range, {map, scalar, crops, corners, weights}, image);
           });
}

void CpuKernels::DivideByCover(const CropMap& map, Scalar scalar, const int64_t* corners,
                               const void* weights, void* image) const {
  RunBands(pool_, map, scalar, AtCorners{corners}, Writes::kAll, image,
           [&](const BandRange& range) {
             isa_.divide_bands(range, {map, scalar, nullptr, corners, weights}, image);
           });
}

}  // namespace imgops::cpu
