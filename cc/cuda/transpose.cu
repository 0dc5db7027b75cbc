// A window's taps are adjacent in the image, and a tap's windows in the columns. So a block holds a
// tile of taps by windows, and its threads run along the taps on one side of the barrier and along
// the windows on the other.
#include <algorithm>

#include "cc/cuda/device_map.h"
#include "cc/cuda/launch.h"
#include "cc/cuda/pack.h"
#include "cc/cuda/transpose.h"

namespace imgops::cuda {
namespace {

// Closer windows share their sectors well enough as they are.
constexpr int64_t kMinStride = 4;

template <class Word>
struct TransposeBody {
  // A thread finds each source once for so many planes. Six blocks fit a multiprocessor.
  static constexpr int kPlanes = sizeof(Word) <= 2 ? 8 : 4,
                       kTileWords = (32 << 10) / kPlanes / sizeof(Word);
  // An odd pitch, for the sake of the banks, takes up to one more word for each tap.
  struct Shared {
    Word tile[kPlanes][kTileWords + kBlockThreads];
  };

  DeviceAxes<int32_t> map;
  Divisor<int32_t> tile_taps, tile_windows, window_tiles, plane_tiles;
  int32_t taps, windows, image_pixels;
  int64_t planes;
  bool back;
  const Word* source;
  Word* target;

  // Calls `visit(word of the tile, offset in the tensor or kFill)` for the thread's share.
  template <class Visitor>
  IMGOPS_INLINE void ForEachWord(int32_t block, int thread, bool in_image, Shared& shared,
                                 Visitor&& visit) const {
    const int32_t turn = plane_tiles.Quotient(block), tile = block - turn * plane_tiles;
    const int32_t first_tap = window_tiles.Quotient(tile) * tile_taps;
    const int32_t first_window = window_tiles.Remainder(tile) * tile_windows;
    const int32_t plane_words = in_image ? image_pixels : taps * windows;
    const int64_t first_plane = int64_t{turn} * kPlanes;
    const int own_planes = Min<int64_t>(kPlanes, planes - first_plane);
    IMGOPS_NO_UNROLL
    for (int32_t i = thread; i < tile_taps * tile_windows; i += kBlockThreads) {
      const int32_t tap = in_image ? tile_taps.Remainder(i) : tile_windows.Quotient(i);
      const int32_t window = in_image ? tile_taps.Quotient(i) : tile_windows.Remainder(i);
      if (first_tap + tap >= taps || first_window + window >= windows) continue;
      int32_t pixel = (first_tap + tap) * windows + first_window + window;
      if (in_image) pixel = map.Source(pixel);
      IMGOPS_UNROLL
      for (int p = 0; p < kPlanes; ++p) {
        visit(shared.tile[p][tap * (tile_windows | 1) + window],
              pixel == kFill || p >= own_planes ? kFill : (first_plane + p) * plane_words + pixel);
      }
    }
  }

  IMGOPS_INLINE void Produce(int32_t block, int thread, Shared& shared) const {
    ForEachWord(block, thread, !back, shared, [&](Word& word, int64_t offset) {
      word = offset == kFill ? Word{} : Load(source + offset);
    });
  }

  IMGOPS_INLINE void Consume(int32_t block, int thread, Shared& shared) const {
    ForEachWord(block, thread, back, shared, [&](Word& word, int64_t offset) {
      if (offset != kFill) Store(target + offset, word);
    });
  }
};

// Whether each position of the image has exactly one reader.
bool IsCoveredOnce(const Axis& axis) {
  return axis.rule == AxisRule::kWindow && axis.dilation == 1 && axis.before >= 0 &&
         (axis.out == 1 || axis.stride == axis.taps) &&
         axis.out * axis.taps - axis.before >= axis.in;
}

template <class Word>
bool Launch(void* stream, const IndexMap& map, bool back, const void* source, void* target) {
  using Body = TransposeBody<Word>;
  if (!IsAligned(source, sizeof(Word)) || !IsAligned(target, sizeof(Word))) return false;
  const int64_t row_taps = map.axes.back().taps, windows = map.axes.back().tap_stride;
  const int64_t taps = map.out_pixels() / windows;
  // Whole rows of the kernel if they are short, as many as fit beside the windows.
  const int64_t unit = Min<int64_t>(row_taps, kWarpThreads);
  const int64_t tile_windows = Min(windows, Body::kTileWords / unit / kWarpThreads * kWarpThreads);
  const int64_t tile_taps =
      Min(taps, Min<int64_t>(Body::kTileWords / tile_windows, kBlockThreads) / unit * unit);
  const int64_t window_tiles = CeilDiv(windows, tile_windows);
  const int64_t plane_tiles = window_tiles * CeilDiv(taps, tile_taps);
  const int64_t blocks = CeilDiv<int64_t>(map.planes, Body::kPlanes) * plane_tiles;
  if (blocks > kInt32Span) return false;
  LaunchTwoSteps(stream, blocks,
                 Body{DeviceAxes<int32_t>(map), tile_taps, tile_windows, window_tiles, plane_tiles,
                      int32_t(taps), int32_t(windows), int32_t(map.image_pixels()), map.planes,
                      back, static_cast<const Word*>(source), static_cast<Word*>(target)});
  return true;
}

}  // namespace

bool TryTranspose(void* stream, const IndexMap& map, Element element, bool back, const void* source,
                  void* target) {
  const Axis& x = map.axes.back();
  if (map.taps_last || Min<int64_t>(x.stride, x.taps) < kMinStride || x.dilation != 1 ||
      map.out_pixels() < kBlockThreads || !FitsInt32(map, 1, 1) ||
      (back && !std::all_of(map.axes.begin(), map.axes.end(), IsCoveredOnce))) {
    return false;
  }
  const int64_t bytes = map.channels * element.bytes();
  return (bytes == 1 && Launch<uint8_t>(stream, map, back, source, target)) ||
         (bytes == 2 && Launch<uint16_t>(stream, map, back, source, target)) ||
         (bytes == 4 && Launch<uint32_t>(stream, map, back, source, target)) ||
         (bytes == 8 && Launch<uint64_t>(stream, map, back, source, target));
}

}  // namespace imgops::cuda
