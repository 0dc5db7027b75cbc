// Glimpse and its gradients on a GPU.
#include <algorithm>

#include "cc/core/glimpse_view.h"
#include "cc/cuda/cover.h"
#include "cc/cuda/cuda_kernels.h"
#include "cc/cuda/device_map.h"
#include "cc/cuda/launch.h"
#include "cc/cuda/row_grid.h"

namespace imgops::cuda {
namespace {

// A glimpse begins anywhere, so its loads cannot be wider than a value.
template <class T, bool kBilinear, class Index>
struct GlimpseBody {
  GlimpseMap map;
  RowGrid<T, 1, Index> grid;
  Divisor<Index> glimpses;
  const T* image;
  const float* offsets;
  const int64_t* seed;

  IMGOPS_INLINE void operator()(Index thread) const {
    const auto share = grid.ShareOf(thread);
    const PlacedGlimpse<Index> glimpse(map, offsets, share.item);
    const auto view = glimpse.OfImage(image, glimpses.Quotient(share.item), share.plane, seed);
    Pack<T, 1> values[kRowsPerThread] = {};
    if constexpr (kBilinear) {
      const auto neighbours = glimpse.template Weights<Accumulator<T>>();
      grid.ForEachValue(share, [&](int n, int, Index row, Index column) {
        values[n].lane[0] = Narrow<T>(view.BlendAt(neighbours, row, column));
      });
    } else {
      // Noise comes second, so that no branch stands between the loads.
      grid.ForEachValue(share, [&](int n, int, Index row, Index column) {
        if (view.Covers(row, column)) values[n].lane[0] = Load(view.Address(row, column));
      });
      if (!std::is_integral_v<T> && map.noise != Noise::kZero) {
        grid.ForEachValue(share, [&](int n, int, Index row, Index column) {
          if (!view.Covers(row, column)) values[n].lane[0] = view.Outside(row, column);
        });
      }
    }
    grid.Write(share, values);
  }
};

template <class T, int kLanes, bool kBilinear, class Index>
struct GlimpseGradBody {
  GlimpseMap map;
  RowGrid<T, kLanes, Index> grid;
  const T* glimpses;
  const float* offsets;

  IMGOPS_INLINE void operator()(Index thread) const {
    const auto share = grid.ShareOf(thread);
    const Index count = map.glimpses;
    Accumulator<T> sums[kRowsPerThread][kLanes] = {};
    IMGOPS_NO_UNROLL
    for (Index g = 0; g < count; ++g) {
      const PlacedGlimpse<Index> glimpse(map, offsets, share.item * count + g);
      const auto view = glimpse.FromImage(glimpses, share.plane);
      const Index left = view.left + share.column;
      if (left >= view.width || left + kLanes + (kBilinear ? view.channels : 0) <= 0) continue;
      [[maybe_unused]] const auto neighbours = glimpse.template Weights<Accumulator<T>>().Flipped();
      grid.ForEachValue(share, [&](int n, int i, Index row, Index column) {
        if constexpr (kBilinear) {
          sums[n][i] += view.BlendAt(neighbours, row, column);
        } else if (view.Covers(row, column)) {
          sums[n][i] += Widen(Load(view.Address(row, column)));
        }
      });
    }
    Pack<T, kLanes> values[kRowsPerThread] = {};
    grid.ForEachValue(
        share, [&](int n, int i, Index, Index) { values[n].lane[i] = Narrow<T>(sums[n][i]); });
    grid.Write(share, values);
  }
};

// For many glimpses per image: a thread sums one value, over only the glimpses near it.
template <class T>
struct ManyGlimpsesGradBody {
  Cover<AtOffsets> cover;
  const T* glimpses;
  T* image;

  IMGOPS_INLINE void operator()(int64_t thread) const {
    const GlimpseMap& map = cover.place.glimpse;
    const Point point = PointOf(thread, cover.map.in, map.planes, map.channels);
    const int64_t row = point.at[1], column = point.at[2] * map.channels + point.channel;
    Accumulator<T> sum = 0;
    cover.ForEach(point, [&](int64_t index, int64_t) {
      const PlacedGlimpse<int64_t> glimpse(map, cover.place.offsets, index);
      const auto view = glimpse.FromImage(glimpses, point.plane);
      sum += map.bilinear
                 ? view.BlendAt(glimpse.template Weights<Accumulator<T>>().Flipped(), row, column)
                 : Widen(view.At(row, column));
    });
    image[thread] = Narrow<T>(sum);
  }
};

// A team of threads shares each part of a glimpse; its first two threads add up the partial sums.
template <class T, class Index>
struct OffsetsGradBody {
  using Wide = Accumulator<T>;
  struct Shared {
    Wide partial[2][kBlockThreads];
  };

  GlimpseMap map;
  int team, parts;
  Divisor<Index> glimpses_per_image, height, width;
  const T* image;
  const float* offsets;
  const int64_t* seed;
  const T* glimpses;
  Wide* part_sums;  // if there are several parts
  float* offsets_grad;

  IMGOPS_INLINE int64_t PartOf(int64_t block, int thread) const {
    return block * (kBlockThreads / team) + thread / team;
  }

  IMGOPS_INLINE void Produce(int64_t block, int thread, Shared& shared) const {
    const int64_t part = PartOf(block, thread);
    if (part >= map.images * map.glimpses * parts) return;
    const Index index = Divide(part, parts), values = map.planes * height * width;
    const PlacedGlimpse<Index> glimpse(map, offsets, index);
    const Neighbours<Wide> by_y = glimpse.template Weights<Wide>(1, 0);
    const Neighbours<Wide> by_x = glimpse.template Weights<Wide>(0, 1);
    const T* const grad = glimpses + int64_t{index} * values;
    Wide sum_y = 0, sum_x = 0;
    IMGOPS_NO_UNROLL
    for (Index i = (part - int64_t{index} * parts) * team + thread % team; i < values;
         i += parts * team) {
      const Index line = width.Quotient(i), column = i - line * width;
      const Index plane = height.Quotient(line), row = line - plane * height;
      const auto view = glimpse.OfImage(image, glimpses_per_image.Quotient(index), plane, seed);
      const Wide value = Widen(Load(grad + i));
      sum_y += value * view.BlendAt(by_y, row, column);
      sum_x += value * view.BlendAt(by_x, row, column);
    }
    shared.partial[0][thread] = sum_y;
    shared.partial[1][thread] = sum_x;
  }

  IMGOPS_INLINE void Consume(int64_t block, int thread, const Shared& shared) const {
    const int axis = thread % team;
    const int64_t part = PartOf(block, thread);
    if (axis >= 2 || part >= map.images * map.glimpses * parts) return;
    Wide sum = 0;
    for (int i = 0; i < team; ++i) sum += shared.partial[axis][thread - axis + i];
    if (parts > 1) part_sums[2 * part + axis] = sum;
    if (parts == 1) offsets_grad[2 * part + axis] = static_cast<float>(sum);
  }
};

template <class Wide>
struct JoinPartsBody {
  int parts;
  const Wide* part_sums;
  float* offsets_grad;

  IMGOPS_INLINE void operator()(int64_t thread) const {
    const Wide* const own = part_sums + (thread & -2) * parts + (thread & 1);
    Wide sum = 0;
    for (int part = 0; part < parts; ++part) sum += Load(own + 2 * part);
    offsets_grad[thread] = static_cast<float>(sum);
  }
};

// Whether offsets within a plane, even of a glimpse beside the image, and the count of threads for
// planes of `height` by `width`, fit in 32 bits.
bool FitsInt32(const GlimpseMap& map, int64_t items, int64_t height, int64_t width) {
  const int64_t rows = map.y.in + map.y.size + 2, columns = map.x.in + map.x.size + 2;
  const int64_t sheets =
      map.images * std::max<int64_t>(map.glimpses, 1) * Max<int64_t>(map.planes, 2);
  return rows <= kInt32Span / columns / std::max<int64_t>(map.channels, 1) &&
         sheets <= kInt32Span &&
         items * map.planes * CeilDiv<int64_t>(height, kRowsPerThread) * width <= kInt32Span;
}

// Calls `launch(bilinear, index)` with the compile-time constants of a variant.
template <class T, class Launcher>
void ChooseVariant(const GlimpseMap& map, bool fits_int32, Launcher&& launch) {
  const auto with_index = [&](auto bilinear) {
    fits_int32 ? launch(bilinear, int32_t{}) : launch(bilinear, int64_t{});
  };
  if (!map.bilinear) return with_index(std::false_type{});
  if constexpr (!std::is_integral_v<T>) with_index(std::true_type{});
}

template <class T>
void LaunchGlimpse(void* stream, bool always_64_bit, const GlimpseMap& map, const T* image,
                   const float* offsets, const int64_t* seed, void* glimpses) {
  const int64_t items = map.images * map.glimpses, height = map.y.size, width = map.glimpse_row();
  const bool fits = !always_64_bit && FitsInt32(map, items, height, width);
  ChooseVariant<T>(map, fits, [&](auto bilinear, auto index) {
    const GlimpseBody<T, decltype(bilinear)::value, decltype(index)> body{
        map, {items, map.planes, height, width, glimpses}, map.glimpses, image, offsets, seed};
    LaunchThreads(stream, body.grid.threads, body);
  });
}

template <class T, int kLanes, bool kBilinear, class Index>
void LaunchGlimpseGradAs(void* stream, const GlimpseMap& map, const T* glimpses,
                         const float* offsets, void* image) {
  const GlimpseGradBody<T, kLanes, kBilinear, Index> body{
      map, {map.images, map.planes, map.y.in, map.image_row(), image}, glimpses, offsets};
  LaunchThreads(stream, body.grid.threads, body);
}

template <class T>
void LaunchGlimpseGrad(void* stream, bool always_64_bit, const GlimpseMap& map, const T* glimpses,
                       const float* offsets, void* image) {
  // Most of the work is to store zeros, which wide stores do best.
  constexpr int kLanes = Min<int>(16 / sizeof(T), 4);
  const bool fits = !always_64_bit && FitsInt32(map, map.images, map.y.in, map.image_row());
  if (fits && !map.bilinear && map.image_row() % kLanes == 0 &&
      IsAligned(image, kLanes * sizeof(T))) {
    return LaunchGlimpseGradAs<T, kLanes, false, int32_t>(stream, map, glimpses, offsets, image);
  }
  ChooseVariant<T>(map, fits, [&](auto bilinear, auto index) {
    LaunchGlimpseGradAs<T, 1, decltype(bilinear)::value, decltype(index)>(stream, map, glimpses,
                                                                          offsets, image);
  });
}

}  // namespace

void CudaKernels::Glimpse(const GlimpseMap& map, Scalar scalar, const void* image,
                          const float* offsets, const int64_t* seed, void* glimpses) const {
  VisitScalar(scalar, [&](auto value) {
    LaunchGlimpse(stream_, always_64_bit_, map, static_cast<const decltype(value)*>(image), offsets,
                  seed, glimpses);
  });
}

void CudaKernels::GlimpseGrad(const GlimpseMap& map, Scalar scalar, const void* glimpses,
                              const float* offsets, void* image) const {
  VisitFloat(scalar, [&](auto value) {
    using T = decltype(value);
    if (map.glimpses > kMaxUnsortedCrops) {
      const AtOffsets placer{map, offsets};
      return LaunchThreads(
          stream_, map.images * map.planes * map.y.in * map.image_row(),
          ManyGlimpsesGradBody<T>{MakeCover(stream_, scratch_, placer.AsCrops(), placer),
                                  static_cast<const T*>(glimpses), static_cast<T*>(image)});
    }
    LaunchGlimpseGrad(stream_, always_64_bit_, map, static_cast<const decltype(value)*>(glimpses),
                      offsets, image);
  });
}

void CudaKernels::GlimpseOffsetsGrad(const GlimpseMap& map, Scalar scalar, const void* image,
                                     const float* offsets, const int64_t* seed,
                                     const void* glimpses, float* offsets_grad) const {
  constexpr int64_t kPartValues = 32 * kBlockThreads, kMaxParts = 1024;
  const int64_t count = map.images * map.glimpses;
  const int64_t values = map.planes * map.y.size * map.glimpse_row();
  const int team = values > 2 * kBlockThreads ? kBlockThreads : 32;
  const int parts = Clamp<int64_t>(values / kPartValues, 1, kMaxParts);
  const auto launch = [&](auto value, auto index) {
    using T = decltype(value);
    using Wide = Accumulator<T>;
    Wide* const part_sums =
        static_cast<Wide*>(parts > 1 ? scratch_(2 * count * parts * sizeof(Wide)) : nullptr);
    LaunchTwoSteps(stream_, CeilDiv<int64_t>(count * parts, kBlockThreads / team),
                   OffsetsGradBody<T, decltype(index)>{
                       map, team, parts, map.glimpses, map.y.size, map.glimpse_row(),
                       static_cast<const T*>(image), offsets, seed, static_cast<const T*>(glimpses),
                       part_sums, offsets_grad});
    if (parts > 1)
      LaunchThreads(stream_, 2 * count, JoinPartsBody<Wide>{parts, part_sums, offsets_grad});
  };
  VisitFloat(scalar, [&](auto value) {
    if (always_64_bit_ || values > kInt32Span || !FitsInt32(map, 0, 0, 0))
      return launch(value, int64_t{});
    launch(value, int32_t{});
  });
}

}  // namespace imgops::cuda
