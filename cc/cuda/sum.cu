// Sum and Blend on a GPU.
//
// A thread owns one pack of the image in several planes. It walks that pixel's readers once and
// adds each into all of its planes, so the loads are independent and nothing needs an atomic.
#include "cc/cuda/cuda_kernels.h"
#include "cc/cuda/launch.h"
#include "cc/cuda/readers.h"
#include "cc/cuda/team_sum.h"
#include "cc/cuda/transpose.h"

namespace imgops::cuda {
namespace {

template <class T, int kLanes, int kPlanes, bool kBlend, class Index>
struct SumBody {
  ReaderSums<T, kLanes, kPlanes, kBlend, Index> sums;

  IMGOPS_INLINE void operator()(Index thread) const {
    const Index turn = sums.image_plane_packs.Quotient(thread);
    const Index pack = thread - turn * sums.image_plane_packs;
    const int64_t first_plane = int64_t{turn} * kPlanes;
    const auto totals = sums.Add(first_plane, pack, {});
    IMGOPS_UNROLL
    for (int p = 0; p < kPlanes; ++p)
      sums.Write(first_plane + p, pack, totals.sums[p], totals.weight);
  }
};

template <class T>
struct ShareBody {
  DeviceAxes<int64_t> map;
  int64_t channels;
  const T* image;
  T* shares;

  IMGOPS_INLINE void operator()(int64_t thread) const {
    int64_t readers = 1;
    IMGOPS_NO_UNROLL
    for (int d = map.first; d < kMaxRank; ++d) {
      const AxisMap<int64_t>& axis = map.axes[d];
      readers *=
          axis.ReadersOf(axis.in.Remainder(axis.image_stride.Quotient(thread / channels))).count;
    }
    const auto count = static_cast<Accumulator<T>>(Max<int64_t>(readers, 1));
    Store(shares + thread, Narrow<T>(Widen(Load(image + thread)) / count));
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
    const SumBody<T, kLanes, kPlanes, kBlend, Index> body{{map, channels, values, blending, image}};
    LaunchThreads(stream, CeilDiv<int64_t>(map.planes, kPlanes) * body.sums.image_plane_packs,
                  body);
  }
};

}  // namespace

void CudaKernels::Sum(const IndexMap& fine, Element element, const void* values,
                      void* image) const {
  const IndexMap map = fine.Coarsened();
  if (!always_64_bit_ && TryTranspose(stream_, map, element, /*back=*/true, values, image)) return;
  if (TryTeamSum(stream_, always_64_bit_, map, element, values, {}, image)) return;
  const SumCall call{stream_, map, map.channels * element.parts, values, {}, image};
  VisitScalar(element.scalar, [&](auto scalar) {
    using T = decltype(scalar);
    // Finding a pixel's readers costs as much for narrow values, so those share it among more
    // planes.
    constexpr int kLanes = Min<int>(16 / sizeof(T), 8), kPlanes = std::is_class_v<T> ? 32 : 8;
    const bool packs = call.channels % kLanes == 0 && IsAligned(values, 16) && IsAligned(image, 16);
    if (always_64_bit_ || !SumFitsInt32(map, kPlanes, call.channels)) {
      call.Launch<T, 1, 4, false, int64_t>();
    } else if (packs) {
      call.Launch<T, kLanes, 2, false, int32_t>();
    } else {
      call.Launch<T, 1, kPlanes, false, int32_t>();
    }
  });
}

void CudaKernels::GatherShares(const IndexMap& map, Element element, const void* image,
                               void* out) const {
  const int64_t channels = map.channels * element.parts;
  const int64_t values = map.planes * map.image_pixels() * channels;
  if (values == 0) return Gather(map, element, image, nullptr, out);
  void* const shares = scratch_(values * element.scalar_bytes());
  VisitFloat(element.scalar, [&](auto scalar) {
    using T = decltype(scalar);
    LaunchThreads(stream_, values,
                  ShareBody<T>{DeviceAxes<int64_t>(map), channels, static_cast<const T*>(image),
                               static_cast<T*>(shares)});
  });
  Gather(map, element, shares, nullptr, out);
}

void CudaKernels::Blend(const IndexMap& map, Element element, const void* values, Blending blending,
                        void* image) const {
  if (TryTeamSum(stream_, always_64_bit_, map, element, values, blending, image)) return;
  const SumCall call{stream_, map, map.channels * element.parts, values, blending, image};
  VisitFloat(element.scalar, [&](auto scalar) {
    using T = decltype(scalar);
    if (always_64_bit_ || !SumFitsInt32(map, 4, call.channels)) {
      call.Launch<T, 1, 1, true, int64_t>();
    } else {
      call.Launch<T, 1, 4, true, int32_t>();
    }
  });
}

}  // namespace imgops::cuda
