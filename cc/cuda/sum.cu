// Sum and Blend on a GPU.
//
// A thread owns one pack of the image in several planes. It walks that pixel's readers once and
// adds each into all of its planes, so the loads are independent and nothing needs an atomic.
#include "cc/cuda/cuda_kernels.h"
#include "cc/cuda/device_map.h"
#include "cc/cuda/launch.h"
#include "cc/cuda/pack.h"

namespace imgops::cuda {
namespace {

template <class T, int kLanes, int kPlanes, bool kBlend, class Index>
struct SumBody {
  using Values = Pack<T, kLanes>;
  using Wide = Accumulator<T>;

  DeviceAxes<Index> map;
  Divisor<Index> pixel_packs, image_plane_packs;
  Index values_plane_packs;
  int64_t planes;
  const Values* values;
  Blending blending;
  Values* image;

  IMGOPS_INLINE void operator()(Index thread) const {
    const Index turn = image_plane_packs.Quotient(thread);
    const Index pack = thread - turn * image_plane_packs;
    const Index pixel = pixel_packs.Quotient(pack);
    const int64_t first_plane = int64_t{turn} * kPlanes;
    const int own_planes = Min<int64_t>(kPlanes, planes - first_plane);
    const Values* from = values + first_plane * values_plane_packs + (pack - pixel * pixel_packs);

    const AxisMap<Index>&y = map.y(), &x = map.x();
    const Index row = x.in.Quotient(pixel);
    const Readers<Index> across = x.ReadersOf(pixel - row * x.in);
    const Readers<Index> down = y.ReadersOf(y.in.Remainder(row));

    Wide sums[kPlanes][kLanes] = {};
    Wide total_weight = 0;
    const auto add_slice = [&](Index slice_offset, Index slice_tap) {
      IMGOPS_NO_UNROLL
      for (Index i = 0; i < down.count; ++i) {
        const Index row_offset = slice_offset + y.Offset(down, i);
        IMGOPS_NO_UNROLL
        for (Index j = 0; j < across.count; ++j) {
          const Index reader = (row_offset + x.Offset(across, j)) * pixel_packs;
          Values loaded[kPlanes] = {};
          IMGOPS_UNROLL
          for (int p = 0; p < kPlanes; ++p) {
            if (p < own_planes) loaded[p] = Load(from + (reader + p * values_plane_packs));
          }
          Wide weight = 1;
          if constexpr (kBlend) {
            const Index tap = (slice_tap * y.taps + y.Tap(down, i)) * x.taps + x.Tap(across, j);
            if (blending.weights) weight = Load(static_cast<const Wide*>(blending.weights) + tap);
            total_weight += weight;
          }
          IMGOPS_UNROLL
          for (int p = 0; p < kPlanes; ++p) {
            IMGOPS_UNROLL
            for (int k = 0; k < kLanes; ++k) sums[p][k] += weight * Widen(loaded[p].lane[k]);
          }
        }
      }
    };
    ForEachReader(map.axes + map.first, kMaxRank - 2 - map.first, pixel, add_slice);

    Values* to = image + first_plane * image_plane_packs + pack;
    IMGOPS_UNROLL
    for (int p = 0; p < kPlanes; ++p) {
      Values result;
      IMGOPS_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        Wide sum = sums[p][i];
        if (kBlend && blending.mean) sum = total_weight == 0 ? 0 : sum / total_weight;
        result.lane[i] = Narrow<T>(sum);
      }
      if (p < own_planes) Store(to + p * image_plane_packs, result);
    }
  }
};

struct SumCall {
  void* stream;
  const IndexMap& map;
  int64_t channels;  // in scalars
  const void* values;
  Blending blending;
  void* image;

  template <class T, int kLanes, int kPlanes, bool kBlend, class Index>
  void Launch() const {
    using Body = SumBody<T, kLanes, kPlanes, kBlend, Index>;
    const int64_t pixel_packs = channels / kLanes;
    const int64_t plane_packs = map.image_pixels() * pixel_packs;
    LaunchThreads(stream, CeilDiv<int64_t>(map.planes, kPlanes) * plane_packs,
                  Body{DeviceAxes<Index>(map), pixel_packs, plane_packs,
                       Index(map.out_pixels() * pixel_packs), map.planes,
                       static_cast<const typename Body::Values*>(values), blending,
                       static_cast<typename Body::Values*>(image)});
  }

  bool FitsInt32(int planes_per_thread) const {
    const int64_t turns = CeilDiv<int64_t>(map.planes, planes_per_thread);
    return turns * map.image_pixels() * channels <= kInt32Span &&
           cuda::FitsInt32(map, Min<int64_t>(map.planes, planes_per_thread), channels);
  }
};

}  // namespace

void CudaKernels::Sum(const IndexMap& map, Element element, const void* values, void* image) const {
  const SumCall call{stream_, map, map.channels * element.parts, values, {}, image};
  VisitScalar(element.scalar, [&](auto scalar) {
    using T = decltype(scalar);
    constexpr int kLanes = Min<int>(16 / sizeof(T), 8);
    const bool packs = call.channels % kLanes == 0 && IsAligned(values, 16) && IsAligned(image, 16);
    if (always_64_bit_ || !call.FitsInt32(8)) {
      call.Launch<T, 1, 4, false, int64_t>();
    } else if (packs) {
      call.Launch<T, kLanes, 2, false, int32_t>();
    } else {
      call.Launch<T, 1, 8, false, int32_t>();
    }
  });
}

void CudaKernels::Blend(const IndexMap& map, Element element, const void* values, Blending blending,
                        void* image) const {
  const SumCall call{stream_, map, map.channels * element.parts, values, blending, image};
  VisitFloat(element.scalar, [&](auto scalar) {
    using T = decltype(scalar);
    if (always_64_bit_ || !call.FitsInt32(4)) {
      call.Launch<T, 1, 1, true, int64_t>();
    } else {
      call.Launch<T, 1, 4, true, int32_t>();
    }
  });
}

}  // namespace imgops::cuda
