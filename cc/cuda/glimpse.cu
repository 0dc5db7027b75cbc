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

template <class T, int kLanes, bool kBilinear, class Index>
struct GlimpseBody {
  GlimpseMap map;
  RowGrid<T, kLanes, Index> grid;
  Divisor<Index> glimpses;
  const T* image;
  const float* offsets;
  const int64_t* seed;

  IMGOPS_INLINE void operator()(Index thread) const {
    const auto share = grid.ShareOf(thread);
    const PlacedGlimpse<Index> glimpse(map, offsets, share.item);
    const auto view = glimpse.OfImage(image, glimpses.Quotient(share.item), share.plane, seed);
    Pack<T, kLanes> values[kRowsPerThread] = {};
    if constexpr (kBilinear) {
      const auto neighbours = glimpse.template Weights<Accumulator<T>>();
      grid.ForEachValue(share, [&](int n, int i, Index row, Index column) {
        values[n].lane[i] = Narrow<T>(view.BlendAt(neighbours, row, column));
      });
    } else {
      // Noise comes second, so that no branch stands between the loads.
      grid.ForEachValue(share, [&](int n, int i, Index row, Index column) {
        if (view.Covers(row, column)) values[n].lane[i] = Load(view.Address(row, column));
      });
      if (!std::is_integral_v<T> && map.noise != Noise::kZero) {
        grid.ForEachValue(share, [&](int n, int i, Index row, Index column) {
          if (!view.Covers(row, column)) values[n].lane[i] = view.Outside(row, column);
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
      const auto neighbours = glimpse.template Weights<Accumulator<T>>().Flipped();
      grid.ForEachValue(share, [&](int n, int i, Index row, Index column) {
        sums[n][i] +=
            kBilinear ? view.BlendAt(neighbours, row, column) : Widen(view.At(row, column));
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

// A team of threads shares each glimpse; its first two threads add up the team's partial sums.
template <class T, class Index>
struct OffsetsGradBody {
  using Wide = Accumulator<T>;
  struct Shared {
    Wide partial[2][kBlockThreads];
  };

  GlimpseMap map;
  int team;
  Divisor<Index> glimpses_per_image, width;
  const T* image;
  const float* offsets;
  const int64_t* seed;
  const T* glimpses;
  float* offsets_grad;

  IMGOPS_INLINE int64_t GlimpseOf(int64_t block, int thread) const {
    return block * (kBlockThreads / team) + thread / team;
  }

  IMGOPS_INLINE void Produce(int64_t block, int thread, Shared& shared) const {
    if (GlimpseOf(block, thread) >= map.images * map.glimpses) return;
    const Index index = GlimpseOf(block, thread);
    const PlacedGlimpse<Index> glimpse(map, offsets, index);
    const Neighbours<Wide> by_y = glimpse.template Weights<Wide>(1, 0);
    const Neighbours<Wide> by_x = glimpse.template Weights<Wide>(0, 1);
    const Index plane_size = map.y.size * width;
    Wide sum_y = 0, sum_x = 0;
    for (Index plane = 0; plane < map.planes; ++plane) {
      const auto view = glimpse.OfImage(image, glimpses_per_image.Quotient(index), plane, seed);
      const T* grad = glimpse.FromImage(glimpses, plane).plane;
      for (Index i = thread % team; i < plane_size; i += team) {
        const Index row = width.Quotient(i), column = i - row * width;
        sum_y += Widen(grad[i]) * view.BlendAt(by_y, row, column);
        sum_x += Widen(grad[i]) * view.BlendAt(by_x, row, column);
      }
    }
    shared.partial[0][thread] = sum_y;
    shared.partial[1][thread] = sum_x;
  }

  IMGOPS_INLINE void Consume(int64_t block, int thread, const Shared& shared) const {
    const int axis = thread % team;
    if (axis >= 2 || GlimpseOf(block, thread) >= map.images * map.glimpses) return;
    Wide sum = 0;
    for (int i = 0; i < team; ++i) sum += shared.partial[axis][thread - axis + i];
    offsets_grad[2 * GlimpseOf(block, thread) + axis] = static_cast<float>(sum);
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

// Calls `launch(lanes, bilinear, index)` with the compile-time constants of the best variant.
template <class T, class Launcher>
void ChooseVariant(const GlimpseMap& map, bool fits_int32, int64_t width, const void* out,
                   Launcher&& launch) {
  constexpr int kLanes = Min<int>(16 / sizeof(T), 4);
  const auto with_one_lane = [&](auto bilinear) {
    if (fits_int32) return launch(std::integral_constant<int, 1>{}, bilinear, int32_t{});
    launch(std::integral_constant<int, 1>{}, bilinear, int64_t{});
  };
  if (map.bilinear) {
    if constexpr (!std::is_integral_v<T>) with_one_lane(std::true_type{});
  } else if (fits_int32 && width % kLanes == 0 && IsAligned(out, kLanes * sizeof(T))) {
    launch(std::integral_constant<int, kLanes>{}, std::false_type{}, int32_t{});
  } else {
    with_one_lane(std::false_type{});
  }
}

template <class T>
void LaunchGlimpse(void* stream, bool always_64_bit, const GlimpseMap& map, const T* image,
                   const float* offsets, const int64_t* seed, void* glimpses) {
  const int64_t items = map.images * map.glimpses, height = map.y.size, width = map.glimpse_row();
  const bool fits = !always_64_bit && FitsInt32(map, items, height, width);
  ChooseVariant<T>(map, fits, width, glimpses, [&](auto lanes, auto bilinear, auto index) {
    const GlimpseBody<T, decltype(lanes)::value, decltype(bilinear)::value, decltype(index)> body{
        map, {items, map.planes, height, width, glimpses}, map.glimpses, image, offsets, seed};
    LaunchThreads(stream, body.grid.threads, body);
  });
}

template <class T>
void LaunchGlimpseGrad(void* stream, bool always_64_bit, const GlimpseMap& map, const T* glimpses,
                       const float* offsets, void* image) {
  const int64_t height = map.y.in, width = map.image_row();
  const bool fits = !always_64_bit && FitsInt32(map, map.images, height, width);
  ChooseVariant<T>(map, fits, width, image, [&](auto lanes, auto bilinear, auto index) {
    const GlimpseGradBody<T, decltype(lanes)::value, decltype(bilinear)::value, decltype(index)>
        body{map, {map.images, map.planes, height, width, image}, glimpses, offsets};
    LaunchThreads(stream, body.grid.threads, body);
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
  const int team = map.y.size * map.glimpse_row() > 2 * kBlockThreads ? kBlockThreads : 32;
  const int64_t blocks = CeilDiv<int64_t>(map.images * map.glimpses, kBlockThreads / team);
  const auto launch = [&](auto value, auto index) {
    using T = decltype(value);
    LaunchBlocks(stream_, blocks,
                 OffsetsGradBody<T, decltype(index)>{
                     map, team, map.glimpses, map.glimpse_row(), static_cast<const T*>(image),
                     offsets, seed, static_cast<const T*>(glimpses), offsets_grad});
  };
  VisitFloat(scalar, [&](auto value) {
    if (always_64_bit_ || !FitsInt32(map, 0, 0, 0)) return launch(value, int64_t{});
    launch(value, int32_t{});
  });
}

}  // namespace imgops::cuda
