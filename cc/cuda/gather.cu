// Gather on a GPU.
//
// Index arithmetic would cost more than the memory traffic if it were done per element. But all
// planes share one map, so a thread finds the source of one word of the result, and then copies
// that word in plane after plane. Neighbouring threads take neighbouring words.
#include <numeric>

#include "cc/cuda/cuda_kernels.h"
#include "cc/cuda/device_map.h"
#include "cc/cuda/launch.h"
#include "cc/cuda/pack.h"
#include "cc/cuda/transpose.h"

namespace imgops::cuda {
namespace {

constexpr int64_t kMaxRepeats = 32;
constexpr int kSectorBytes = 32;

// A word is the widest piece that never straddles two pixels. A sheet is a number of planes that
// holds whole sectors, so that a warp's stores are aligned alike in each.
template <class Word, class Index>
struct GatherBody {
  // Words that a thread loads before it stores the first.
  static constexpr int kInFlight = sizeof(Word) <= 4 ? 8 : 4;

  DeviceAxes<Index> map;
  Divisor<Index> pixel_words, plane_pixels, sheet_words;
  Index image_plane_pixels, image_sheet_words, repeats;
  int64_t whole_sheets;
  Index last_sheet_words;
  const Word* image;
  const uint8_t* fill;
  int element_bytes;
  Word* out;

  IMGOPS_INLINE void operator()(Index thread) const {
    const Index turn = sheet_words.Quotient(thread), word = thread - turn * sheet_words;
    const Index pixel = pixel_words.Quotient(word), plane = plane_pixels.Quotient(pixel);
    const Index source = map.Source(pixel - plane * plane_pixels);
    const bool inside = source != kFill;
    const Word filled = fill && !inside ? FillWord<Word>(fill, element_bytes, word & 15) : Word{};

    const int64_t first_sheet = int64_t{turn} * repeats;
    const int count = Min<int64_t>(repeats, whole_sheets + (word < last_sheet_words) - first_sheet);
    int64_t from = first_sheet * image_sheet_words +
                   ((plane * image_plane_pixels + source - pixel) * pixel_words + word);
    int64_t to = first_sheet * sheet_words + word;
    IMGOPS_NO_UNROLL
    for (int left = count; left > 0; left -= kInFlight) {
      Held<Word> words[kInFlight];
      IMGOPS_UNROLL
      for (int n = 0; n < kInFlight; ++n, from += image_sheet_words) {
        words[n] = inside && n < left ? Hold(Load(image + from)) : Hold(filled);
      }
      IMGOPS_UNROLL
      for (int n = 0; n < kInFlight; ++n, to += sheet_words) {
        if (n < left) Store(out + to, Release<Word>(words[n]));
      }
    }
  }
};

template <class Word, class Index>
void LaunchGather(void* stream, const IndexMap& map, int64_t sheet_planes, int element_bytes,
                  const void* image, const void* fill, void* out) {
  using Body = GatherBody<Word, Index>;
  const int64_t pixel_words = map.channels * element_bytes / sizeof(Word);
  const int64_t plane_words = map.out_pixels() * pixel_words;
  const int64_t sheet_words = sheet_planes * plane_words,
                sheets = CeilDiv(map.planes, sheet_planes);
  int64_t repeats = Clamp<int64_t>(sheets * sheet_words / kPlentyOfThreads, 1, kMaxRepeats);
  if (repeats > Body::kInFlight) repeats -= repeats % Body::kInFlight;
  LaunchThreads(
      stream, CeilDiv(sheets, repeats) * sheet_words,
      Body{DeviceAxes<Index>(map), pixel_words, map.out_pixels(), sheet_words,
           Index(map.image_pixels()), Index(sheet_planes * map.image_pixels() * pixel_words),
           Index(repeats), map.planes / sheet_planes,
           Index(map.planes % sheet_planes * plane_words), static_cast<const Word*>(image),
           static_cast<const uint8_t*>(fill), element_bytes, static_cast<Word*>(out)});
}

}  // namespace

void CudaKernels::Gather(const IndexMap& fine, Element element, const void* image, const void* fill,
                         void* out) const {
  const IndexMap map = fine.Coarsened();
  if (!always_64_bit_ && !fill && TryTranspose(stream_, map, element, /*back=*/false, image, out)) {
    return;
  }
  const int64_t pixel_bytes = map.channels * element.bytes();
  // With few planes, sheets would leave a thread nothing to repeat.
  int64_t sheet_planes =
      kSectorBytes / std::gcd<int64_t>(map.out_pixels() * pixel_bytes, kSectorBytes);
  while (sheet_planes > 1 && 4 * sheet_planes > map.planes) sheet_planes /= 2;
  VisitWidestWord(pixel_bytes, image, out, [&](auto word) {
    using Word = decltype(word);
    const int64_t pixel_words = pixel_bytes / sizeof word;
    const bool fits = !always_64_bit_ && FitsInt32(map, sheet_planes, pixel_words) &&
                      map.planes * map.out_pixels() * pixel_words <= kInt32Span * 4;
    (fits ? LaunchGather<Word, int32_t> : LaunchGather<Word, int64_t>)(stream_, map, sheet_planes,
                                                                       element.bytes(), image, fill,
                                                                       out);
  });
}

}  // namespace imgops::cuda
