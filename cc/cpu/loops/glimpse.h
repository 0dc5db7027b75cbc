// The loops of Glimpse.
#pragma once

#include "cc/cpu/isa.h"
#include "cc/cpu/loops/bilinear.h"

IMGOPS_ISA_BEGIN

template <class T>
IMGOPS_INLINE void DrawOutside(const PlaneView<T>& view, int64_t row, Span columns, T* row_start) {
  if (columns.size() == 0) return;
  if (view.noise == Noise::kZero) {
    return Fill(reinterpret_cast<char*>(row_start + columns.begin), Bytes{},
                columns.size() * sizeof(T));
  }
  for (int64_t i = columns.begin; i < columns.end; ++i) row_start[i] = view.Outside(row, i);
}

template <class T>
IMGOPS_INLINE void CopyGlimpse(const PlaneView<T> view, Span rows, int64_t width, T* glimpse) {
  constexpr int kRowsAhead = 4;
  const Span across = Span{0, width}.Inside(view.left, view.width);
  const Span down = rows.Inside(view.top, across.size() > 0 ? view.height : 0);
  for (int64_t row = down.begin; row < down.end; ++row) {
    const char* const from = reinterpret_cast<const char*>(view.Address(row, across.begin));
    const int64_t bytes = across.size() * sizeof(T), ahead = kRowsAhead * view.width * sizeof(T);
    Copy<kToSecondCache>(reinterpret_cast<char*>(glimpse + row * width + across.begin), from, bytes,
                         ahead);
    if (bytes >= kLineBytes) PrefetchRowEnd<kToSecondCache>(from, bytes, ahead);
  }
  if (down.size() == rows.size() && across.size() == width) return;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Span copied = down.begin <= row && row < down.end ? across : Span{};
    DrawOutside(view, row, {0, copied.begin}, glimpse + row * width);
    DrawOutside(view, row, {copied.end, width}, glimpse + row * width);
  }
}

// Glimpses lie at random, where the processor's own prefetching cannot find them.
template <class T>
IMGOPS_INLINE void PrefetchGlimpse(const PlaneView<T> view, int64_t height, int64_t width) {
  constexpr int64_t kLineValues = kLineBytes / sizeof(T), kMaxLines = 64;
  const Span rows = Span{0, height}.Inside(view.top, view.height);
  const Span columns = Span{0, width}.Inside(view.left, view.width);
  if (columns.size() == 0) return;
  for (int64_t row = rows.begin, lines = 0; row < rows.end && lines < kMaxLines; ++row) {
    for (int64_t i = columns.begin; i < columns.end && lines < kMaxLines;
         i += kLineValues, ++lines) {
      __builtin_prefetch(view.Address(row, i), /*write=*/0, kToSecondCache);
    }
    __builtin_prefetch(view.Address(row, columns.end - 1), /*write=*/0, kToSecondCache);
  }
}

template <class T>
void GlimpseRowsOf(const GlimpseInputs& in, Span range, T* glimpses) {
  constexpr int64_t kPlanesAhead = 4;
  const GlimpseMap& map = in.map;
  const T* const images = static_cast<const T*>(in.image);
  const int64_t height = map.y.size, width = map.glimpse_row(), planes = map.planes;
  const int64_t glimpses_ahead = CeilDiv(kPlanesAhead, planes);
  const int64_t last_glimpse = map.images * map.glimpses - 1;
  ForEachBlock(range, planes * height, [&](int64_t index, Span glimpse_rows) {
    const int64_t later_index = Min(index + glimpses_ahead, last_glimpse);
    const int64_t image = index / map.glimpses, later_image = later_index / map.glimpses;
    const PlacedGlimpse<int64_t> glimpse(map, in.offsets, index),
        later(map, in.offsets, later_index);
    ForEachBlock(glimpse_rows, height, [&](int64_t plane, Span rows) {
      const int64_t ahead = plane + Min(kPlanesAhead, planes);
      PrefetchGlimpse(ahead < planes ? glimpse.OfImage(images, image, ahead, in.seed)
                                     : later.OfImage(images, later_image, ahead - planes, in.seed),
                      height, width);
      const PlaneView<T> view = glimpse.OfImage(images, image, plane, in.seed);
      T* const to = glimpses + (index * planes + plane) * height * width;
      if (!map.bilinear) return CopyGlimpse(view, rows, width, to);
      if constexpr (!std::is_integral_v<T>) {
        const auto write = [=](int64_t row, int64_t column, auto values, int count) {
          WriteValues(to + row * width + column, values, count);
        };
        BlendArea(view, glimpse.Weights<Accumulator<T>>(), rows, {0, width}, write);
      }
    });
  });
}

template <class T>
void NarrowGlimpsesOf(const GlimpseInputs& in, Span range, T* glimpses) {
  const GlimpseMap& map = in.map;
  const AtOffsets place{map, in.offsets};
  const CropMap crops = place.AsCrops();
  const T* const images = static_cast<const T*>(in.image);
  const int64_t height = map.y.size, width = map.glimpse_row(), values = height * width;
  ForEachNarrowBox(range, height, map.planes, [&](int64_t index, Span planes) {
    const PlacedGlimpse<int64_t> glimpse(map, in.offsets, index);
    const int64_t image = index / map.glimpses, first = index * map.planes;
    const PlaneView<T> view = glimpse.OfImage(images, image, planes.begin, in.seed);
    if (!SeesNoNoise(map, view)) {
      GlimpseRowsOf(in, {(first + planes.begin) * height, (first + planes.end) * height}, glimpses);
    } else if (!map.bilinear) {
      CopyNarrowCrop(crops, {image, {0, view.top, glimpse.left()}}, planes, images, Bytes{},
                     glimpses + first * values);
    } else if constexpr (!std::is_integral_v<T>) {
      T* const to = glimpses + (first + planes.begin) * values;
      Fill(reinterpret_cast<char*>(to), Bytes{}, planes.size() * values * sizeof(T));
      BlendPoints(view, glimpse.Weights<Accumulator<T>>(),
                  {planes.size(), view.height * view.width, values}, {0, height}, {0, width}, width,
                  [=](int64_t offset, Accumulator<T> value) { WriteValue(to + offset, value); });
    }
  });
}

void GlimpseRows(const GlimpseInputs& in, int64_t begin, int64_t end, void* glimpses) {
  VisitScalar(in.scalar, [&](auto value) {
    using T = decltype(value);
    const bool narrow = IsNarrow(in.map.planes, in.map.y.size, in.map.glimpse_row());
    (narrow ? NarrowGlimpsesOf<T> : GlimpseRowsOf<T>)(in, {begin, end}, static_cast<T*>(glimpses));
  });
}

IMGOPS_ISA_END
