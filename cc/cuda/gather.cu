// Gather on a GPU.
//
// Index arithmetic would cost more than the memory traffic if it were done per element. But all
// planes share one map, so a thread finds the sources of one pack of the result, and then copies
// that pack in plane after plane.
#include <numeric>

#include "cc/cuda/cuda_kernels.h"
#include "cc/cuda/device_map.h"
#include "cc/cuda/launch.h"
#include "cc/cuda/pack.h"

namespace imgops::cuda {
namespace {

// Enough threads to keep the largest GPUs busy for several waves.
constexpr int64_t kPlentyOfThreads = 1 << 20;
constexpr int64_t kMaxRepeats = 16;
// Packs that a thread loads before it stores the first.
constexpr int kInFlight = 4;

// A word is the widest piece that never straddles two pixels. A sheet is a number of planes that
// holds whole packs.
template <class Word, int kLanes, class Index>
struct GatherBody {
  DeviceAxes<Index> map;
  Divisor<Index> pixel_words, plane_pixels, sheet_packs;
  Index image_plane_pixels, image_sheet_words, repeats;
  int64_t whole_sheets;
  Index last_sheet_words;
  const Word* image;
  const uint8_t* fill;
  int element_bytes;
  Word* out;

  using Words = Pack<Word, kLanes>;

  IMGOPS_INLINE void FindSources(Index first_word, Index (&sources)[kLanes]) const {
    Index pixels[kLanes];
    bool inside[kLanes];
    IMGOPS_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      const Index pixel = pixel_words.Quotient(first_word + i);
      const Index plane = plane_pixels.Quotient(pixel);
      pixels[i] = pixel - plane * plane_pixels;
      sources[i] = plane * image_plane_pixels;
      inside[i] = true;
    }
    IMGOPS_NO_UNROLL
    for (int d = map.first; d < kMaxRank; ++d) {
      const AxisMap<Index>& axis = map.axes[d];
      IMGOPS_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        const Index tap =
            axis.taps == 1 ? 0 : axis.taps.Remainder(axis.tap_stride.Quotient(pixels[i]));
        const Index x = axis.Source(tap, axis.out.Remainder(axis.out_stride.Quotient(pixels[i])));
        inside[i] &= x != kFill;
        sources[i] += x * axis.image_stride;
      }
    }
    IMGOPS_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      sources[i] =
          inside[i] ? sources[i] * pixel_words + pixel_words.Remainder(first_word + i) : kFill;
    }
  }

  IMGOPS_INLINE void operator()(Index thread) const {
    const Index turn = sheet_packs.Quotient(thread);
    const Index pack = thread - turn * sheet_packs;
    Index sources[kLanes];
    FindSources(pack * kLanes, sources);

    Words filled = {};
    IMGOPS_UNROLL
    for (int i = 0; i < kLanes; ++i) {
      if (fill && sources[i] == kFill) {
        filled.lane[i] = FillWord<Word>(fill, element_bytes, (pack * kLanes + i) & 15);
      }
    }

    const int64_t first_sheet = int64_t{turn} * repeats;
    const Word* from = image + first_sheet * image_sheet_words;
    Words* to = reinterpret_cast<Words*>(out) + first_sheet * sheet_packs + pack;
    const auto read = [&](Index lanes) {
      Words words = filled;
      IMGOPS_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (sources[i] != kFill && i < lanes) words.lane[i] = Load(from + sources[i]);
      }
      from += image_sheet_words;
      return words;
    };

    int left = Min<int64_t>(repeats, whole_sheets - first_sheet);
    const bool has_last_sheet = left < repeats;
    IMGOPS_NO_UNROLL
    for (; left >= kInFlight; left -= kInFlight) {
      Words words[kInFlight];
      IMGOPS_UNROLL
      for (int n = 0; n < kInFlight; ++n) words[n] = read(kLanes);
      IMGOPS_UNROLL
      for (int n = 0; n < kInFlight; ++n, to += sheet_packs) Store(to, words[n]);
    }
    IMGOPS_NO_UNROLL
    for (; left > 0; --left, to += sheet_packs) Store(to, read(kLanes));
    if (has_last_sheet) {
      const Index lanes = last_sheet_words - pack * kLanes;
      const Words words = read(lanes);
      IMGOPS_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        if (i < lanes) reinterpret_cast<Word*>(to)[i] = words.lane[i];
      }
    }
  }
};

template <class Word, int kLanes, class Index>
void LaunchGather(void* stream, const IndexMap& map, int element_bytes, const void* image,
                  const void* fill, void* out) {
  const int64_t pixel_words = map.channels * element_bytes / sizeof(Word);
  const int64_t plane_words = map.out_pixels() * pixel_words;
  const int64_t sheet_planes = kLanes / std::gcd<int64_t>(plane_words, kLanes);
  const int64_t sheet_packs = sheet_planes * plane_words / kLanes;
  const int64_t sheets = CeilDiv(map.planes, sheet_planes);
  int64_t repeats = Clamp<int64_t>(sheets * sheet_packs / kPlentyOfThreads, 1, kMaxRepeats);
  if (repeats > kInFlight) repeats -= repeats % kInFlight;
  LaunchThreads(
      stream, CeilDiv(sheets, repeats) * sheet_packs,
      GatherBody<Word, kLanes, Index>{
          DeviceAxes<Index>(map), pixel_words, map.out_pixels(), sheet_packs,
          Index(map.image_pixels()), Index(sheet_planes * map.image_pixels() * pixel_words),
          Index(repeats), map.planes / sheet_planes, Index(map.planes % sheet_planes * plane_words),
          static_cast<const Word*>(image), static_cast<const uint8_t*>(fill), element_bytes,
          static_cast<Word*>(out)});
}

}  // namespace

void CudaKernels::Gather(const IndexMap& map, Element element, const void* image, const void* fill,
                         void* out) const {
  const int64_t pixel_bytes = map.channels * element.bytes();
  VisitWidestWord(pixel_bytes, image, out, [&](auto word) {
    using Word = decltype(word);
    constexpr int kLanes = Min<int>(16 / sizeof word, 4);
    const int64_t pixel_words = pixel_bytes / sizeof word;
    const bool few_threads = map.planes * map.out_pixels() * pixel_words <= kInt32Span * kLanes;
    if (!always_64_bit_ && few_threads && FitsInt32(map, kLanes, pixel_words) &&
        IsAligned(out, kLanes * sizeof word)) {
      LaunchGather<Word, kLanes, int32_t>(stream_, map, element.bytes(), image, fill, out);
    } else {
      LaunchGather<Word, 1, int64_t>(stream_, map, element.bytes(), image, fill, out);
    }
  });
}

}  // namespace imgops::cuda
