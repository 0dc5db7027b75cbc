// Copies and adds the part of a box that lies inside the image, row by row.
#pragma once

#include <array>
#include <utility>

#include "cc/cpu/boxes/plan.h"
#include "cc/cpu/simd/wide.h"

IMGOPS_ISA_BEGIN

constexpr char kZeros[kLineBytes] = {};

// The values between neighbouring planes, slices and rows.
struct Pitches {
  int64_t of[3];

  static Pitches Dense(const int64_t* sides, int64_t channels) {
    const int64_t row = sides[2] * channels;
    return {{sides[0] * sides[1] * row, sides[1] * row, row}};
  }
};

// Where some planes of a box, of `size` pixels from `start`, meet the pixels `within` an image.
struct Overlap {
  int64_t count[3], width, image = 0, box = 0;
  Pitches in_image, in_box;

  IMGOPS_INLINE Overlap(const int64_t* start, const int64_t* size, int64_t planes, int64_t channels,
                        const Box& within, Pitches in_image, Pitches in_box)
      : count{planes}, in_image(in_image), in_box(in_box) {
    IMGOPS_UNROLL_ALL
    for (int d = 0; d < kCropAxes; ++d) {
      const int64_t low = Max(start[d], within.low[d]);
      const int64_t length = Max<int64_t>(Min(start[d] + size[d], within.high[d]) - low, 0);
      d < 2 ? count[d + 1] = length : width = length * channels;
      image += (low - within.low[d]) * (d < 2 ? in_image.of[d + 1] : channels);
      box += (low - start[d]) * (d < 2 ? in_box.of[d + 1] : channels);
    }
    IMGOPS_UNROLL_ALL
    for (int d = 2; d > 0; --d) {  // rows that touch in both become one
      if (count[d] > 1 && (width != in_image.of[d] || width != in_box.of[d])) break;
      width *= std::exchange(count[d], 1);
    }
  }

  int64_t values() const { return count[0] * count[1] * count[2] * width; }

  // For short rows, on which a loop's start would cost more than its work.
  IMGOPS_INLINE void PutLongSideLast() {
    const auto put_last = [&](int d) IMGOPS_INLINED {
      if (count[2] >= Min<int64_t>(count[d], 8)) return;
      std::swap(count[d], count[2]);
      std::swap(in_image.of[d], in_image.of[2]), std::swap(in_box.of[d], in_box.of[2]);
    };
    count[0] > count[1] ? put_last(0) : put_last(1);  // constant indices keep all in registers
  }

  // Calls `visit(row of the image, row of the box)`.
  template <class A, class B, class Visitor>
  IMGOPS_INLINE void ForEachRow(A* first_pixel, B* first_value, const Visitor& visit) const {
    const int64_t rows = count[2], image_step = in_image.of[2], box_step = in_box.of[2];
    for (int64_t i = 0; i < count[0]; ++i) {
      for (int64_t j = 0; j < count[1]; ++j) {
        A* a = first_pixel + (image + i * in_image.of[0] + j * in_image.of[1]);
        B* b = first_value + (box + i * in_box.of[0] + j * in_box.of[1]);
#pragma GCC unroll 2
        for (int64_t n = 0; n < rows; ++n, a += image_step, b += box_step) visit(a, b);
      }
    }
  }
};

// The image is prefetched `ahead` bytes on.
template <class Word>
IMGOPS_INLINE void CopyRows(Overlap& overlap, const Word* image, int64_t ahead, Word* box) {
  const int64_t bytes = overlap.width * sizeof(Word);
  if (bytes < kVectorBytes) overlap.PutLongSideLast();
  WithCopy<sizeof(Word), kToSecondCache>(
      bytes, ahead, kPrefetchBytes,
      [&](const auto& copy) IMGOPS_INLINED { overlap.ForEachRow(image, box, copy); });
}

// Cuts some planes of a box from planes of `sides` pixels. Without a pattern, the outside stays.
template <class Word>
IMGOPS_OUTLINE void CutWords(const Word* planes, const int64_t* sides, int64_t channels,
                             const int64_t* start, const int64_t* size, int64_t count,
                             const char* fill_pattern, int64_t ahead, Word* box) {
  Overlap overlap(start, size, count, channels, {{}, {sides[0], sides[1], sides[2]}},
                  Pitches::Dense(sides, channels), Pitches::Dense(size, channels));
  const int64_t values = count * overlap.in_box.of[0], inside = overlap.values();
  if (inside < values && fill_pattern)
    Fill(reinterpret_cast<char*>(box), Load(fill_pattern), values * sizeof(Word));
  if (inside > 0) CopyRows(overlap, planes, ahead, box);
}

template <class T>
IMGOPS_INLINE void CutBox(const T* planes, const int64_t* sides, int64_t channels,
                          const int64_t* start, const int64_t* size, int64_t count, T* box,
                          int64_t ahead = 0, const char* fill_pattern = kZeros) {
  return CutWords(reinterpret_cast<const WordOf<T>*>(planes), sides, channels, start, size, count,
                  fill_pattern, ahead, reinterpret_cast<WordOf<T>*>(box));
}

template <class T>
IMGOPS_INLINE void AddRows(Overlap& overlap, const T* box, Accumulator<T>* sums) {
  const int64_t width = overlap.width;
  if (width < Wide<T>::kLanes) overlap.PutLongSideLast();
  WithPowerOfTwo<Wide<T>::kLanes>(width, [&](auto piece) IMGOPS_INLINED {
    overlap.ForEachRow(sums, box, [=](auto* to, const T* from) IMGOPS_INLINED {
      AddPieces<piece>(to, from, width);
    });
  });
}

IMGOPS_ISA_END
