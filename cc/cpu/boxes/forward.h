// The kernels that read boxes from the image: Crop, Glimpse, and the gradient of its offsets.
#pragma once

#include <numeric>

#include "cc/cpu/boxes/bilinear.h"
#include "cc/cpu/boxes/loops.h"
#include "cc/cpu/boxes/pieces.h"
#include "cc/cpu/boxes/tiny.h"

IMGOPS_ISA_BEGIN

// Calls `visit(tiny)` for each block of boxes, once it is placed.
template <class T, class Visitor>
void ForEachTinyBlock(const BoxPlan& plan, WorkQueue& queue, const Visitor& visit) {
  const CropMap& map = plan.map;
  const auto tiny = std::make_unique<TinyBoxes<T>>(plan, Pitches::Dense(map.in, map.channels));
  const int64_t per_image = map.per_image ? map.per_image : INT64_MAX;
  for (Span boxes; queue.Take(&boxes);) {
    int64_t image = map.per_image ? boxes.begin / per_image : tiny->kNamed,
            own = boxes.begin % per_image;
    const auto next_image = [&](int) { return own++ == per_image ? own = 1, ++image : image; };
    for (int64_t first = boxes.begin; first < boxes.end; first += tiny->kBlock) {
      tiny->Place(Min<int64_t>(tiny->kBlock, boxes.end - first), [=](int i) { return first + i; },
                  next_image, {{}, {map.in[0], map.in[1], map.in[2]}});
      visit(*tiny);
    }
  }
}

// For rows too short for vectors: blends the whole window, and cuts the values out of that.
template <class T, class To>
IMGOPS_INLINE void BlendNarrow(const BoxPlan& plan, const Piece& piece, const T* window,
                               const Blender<T>& blend, To* spare, To* to) {
  const int64_t sides[] = {1, piece.count[2] + 1, plan.map.size[2]}, start[3] = {};
  const int64_t size[] = {1, sides[1] - 1, sides[2] - 1};
  blend.Flat(window, (piece.count[0] * sides[1] - 1) * sides[2] * plan.map.channels, spare);
  CutBox(spare, sides, plan.map.channels, start, size, piece.count[0], to);
}

template <class T>
void BlendPieces(const BoxPlan plan, WorkQueue& queue, PieceReader<T>& reader, T* glimpses) {
  constexpr int kLanes = Wide<T>::kLanes;
  const int64_t width = plan.row_values();
  const bool narrow = width < kLanes;
  std::vector<T> spare(narrow * reader.room());
  for (Span items; queue.Take(&items);) {
    reader.ForEach(items, [&](const auto& job) __attribute__((always_inline)) {
      const auto [values, plane_pitch, row_pitch, ahead] = reader.WindowOf(job, narrow);
      const Blender<T> blend(WeightsOf<T>(plan, job.box), plan.map.channels, row_pitch);
      T* to = glimpses + job.result;
      if (narrow) return BlendNarrow(plan, job.piece, values, blend, spare.data(), to);
      for (int64_t plane = 0; plane < job.piece.count[0]; ++plane) {
        const T* from = values + plane * plane_pitch;
        PrefetchAll(from, width * sizeof(T), ahead);
        for (int64_t row = job.piece.count[2]; row > 0; --row, from += row_pitch, to += width) {
          const auto write =
              [&, later = ahead + row_pitch * sizeof(T)](int64_t i) __attribute__((always_inline)) {
                WriteValues(to + i, blend(from + i), kLanes);
                Prefetch<kToSecondCache>(reinterpret_cast<const char*>(from + i), later);
              };
          for (int64_t i = 0; i < width - kLanes; i += kLanes) write(i);
          write(width - kLanes);
        }
      }
    });
  }
}

void CutBoxes(const BoxPlan& plan, WorkQueue& queue, const void* images, const char* fill_pattern,
              void* boxes) {
  VisitScalar(plan.scalar, [&](auto value) {
    using T = decltype(value);
    T* const to = static_cast<T*>(boxes);
    if (plan.IsTiny()) {
      return ForEachTinyBlock<T>(plan, queue, [&](auto& tiny) {
        tiny.Cut(static_cast<const T*>(images), reinterpret_cast<const T*>(fill_pattern), to);
      });
    }
    PieceReader<T> reader(plan, images, fill_pattern);
    if constexpr (!std::is_integral_v<T>) {
      if (plan.rim()) return BlendPieces(plan, queue, reader, to);
    }
    for (Span items; queue.Take(&items);)
      reader.ForEach(items, [&](const auto& job) { reader.Cut(job, to + job.result); });
  });
}

// The orders of these sums vectorise alike at any width. A wide glimpse has one sum per column. In
// a narrow one, a few sums take all the terms, so they are double.
template <class T>
void OffsetsGradOf(const BoxPlan plan, WorkQueue& queue, const void* images, const T* glimpses,
                   float* offsets_grad) {
  using Real = Accumulator<T>;
  constexpr int kLanes = Wide<T>::kLanes, kFewSums = 8;
  const int64_t width = plan.row_values(), height = plan.whole().count[2], pieces = plan.pieces();
  const bool narrow = width <= 3 + (plan.map.planes < 4 ? 0 : 24 / height);
  PieceReader<T> reader(plan, images, kZeros);
  std::vector<Real> columns(2 * (width + kLanes)), spare(narrow * 2 * (reader.room() + kFewSums));
  double totals[2] = {};
  const auto add_piece = [&](const auto& job) __attribute__((always_inline)) {
    const auto& [first, count] = job.piece;
    const auto [values, plane_pitch, row_pitch, ahead] = reader.WindowOf(job, narrow);
    const bool begins = first[0] + first[2] == 0;
    const bool ends = first[0] + count[0] == plan.map.planes && first[2] + count[2] == height;
    for (int axis = 0; axis < 2; ++axis) {
      const Blender<T> slopes(WeightsOf<T>(plan, job.box, !axis, axis), plan.map.channels,
                              row_pitch);
      const T* dy = glimpses + job.result;
      Real* const sums = columns.data() + axis * (width + kLanes);
      if (narrow) {
        Real* const terms = spare.data() + spare.size() / 2;
        const int64_t total = count[0] * count[2] * width;
        BlendNarrow(plan, job.piece, values, slopes, spare.data(), terms);
        ForEachVector<T>(total, [&](int64_t i, int n) __attribute__((always_inline)) {
          Store(terms + i, ReadValues(dy + i, n) * ReadValues(terms + i, n));
        });
        std::fill_n(terms + total, kFewSums, 0);
        double few[kFewSums] = {begins ? 0 : totals[axis]};
        for (int64_t i = 0; i < total; i += kFewSums) {
          for (int k = 0; k < kFewSums; ++k) few[k] += terms[i + k];
        }
        offsets_grad[2 * job.box.number + axis] = totals[axis] =
            std::accumulate(few, few + kFewSums, 0.0);
        continue;
      }
      if (begins) std::fill_n(sums, width, 0);
      for (int64_t plane = 0; plane < count[0]; ++plane) {
        const T* from = values + plane * plane_pitch;
        for (int64_t row = count[2]; row > 0; --row, from += row_pitch, dy += width) {
          ForEachVector<T>(
              width, [&, later = ahead](int64_t i, int n) __attribute__((always_inline)) {
                Store(sums + i,
                      ReadValues(sums + i, kLanes) + ReadValues(dy + i, n) * slopes(from + i));
                Prefetch<kToSecondCache>(reinterpret_cast<const char*>(from + i), later);
              });
        }
      }
      if (ends)
        offsets_grad[2 * job.box.number + axis] = std::accumulate(sums, sums + width, Real{0});
    }
  };
  for (Span boxes; queue.Take(&boxes);)
    reader.ForEach({boxes.begin * pieces, boxes.end * pieces}, add_piece);
}

void OffsetsGrad(const BoxPlan& plan, WorkQueue& queue, const void* images, const void* glimpses,
                 float* offsets_grad) {
  VisitFloat(plan.scalar, [&](auto value) {
    using T = decltype(value);
    const T* const dy = static_cast<const T*>(glimpses);
    if (!plan.IsTiny()) return OffsetsGradOf(plan, queue, images, dy, offsets_grad);
    ForEachTinyBlock<T>(plan, queue, [&](auto& tiny) {
      tiny.OffsetsGrad(static_cast<const T*>(images), dy, offsets_grad);
    });
  });
}

IMGOPS_ISA_END
