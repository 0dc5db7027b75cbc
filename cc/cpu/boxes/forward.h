// The kernels that read boxes from the image: Crop, Glimpse, and the gradient of its offsets.
#pragma once

#include <utility>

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
    const auto next_image = [&] { return own++ == per_image ? own = 1, ++image : image; };
    for (int64_t first = boxes.begin; first < boxes.end; first += kTinyBlock) {
      const int count = Min<int64_t>(kTinyBlock, boxes.end - first);
      for (int i = 0; i < kTinyBlock; ++i) tiny->numbers()[i] = first + Min(i, count - 1);
      tiny->Place(count, next_image, {{}, {map.in[0], map.in[1], map.in[2]}});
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
    reader.ForEach(items, [&](const auto& job) IMGOPS_INLINED {
      const auto [values, plane_pitch, row_pitch, ahead] = reader.WindowOf(job, narrow);
      const Blender<T> blend(WeightsOf<T>(plan, job.box), plan.map.channels, row_pitch);
      T* to = glimpses + job.result;
      if (narrow) return BlendNarrow(plan, job.piece, values, blend, spare.data(), to);
      for (int64_t plane = 0; plane < job.piece.count[0]; ++plane) {
        const T* from = values + plane * plane_pitch;
        PrefetchAll(from, width * sizeof(T), ahead);
        for (int64_t row = job.piece.count[2]; row > 0; --row, from += row_pitch, to += width) {
          const auto write = [&, later = ahead + row_pitch * sizeof(T)](int64_t i) IMGOPS_INLINED {
            WriteValues(to + i, blend(from + i), kLanes);
            Prefetch<kToSecondCache>(from + i, later);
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
    if (plan.tiny) {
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

// A glimpse with short rows takes its whole window for one row, and leaves out the terms of the
// rim.
template <class T>
void OffsetsGradOf(const BoxPlan plan, WorkQueue& queue, const void* images, const T* glimpses,
                   float* offsets_grad) {
  using Real = Accumulator<T>;
  using Mask = Vector<WordOf<Real>>;
  constexpr int kLanes = Wide<T>::kLanes, kStep = kSumVectors * kLanes;
  const int64_t channels = plan.map.channels, width = plan.row_values(), pitch = width + channels;
  const int64_t pieces = plan.pieces(), most_rows = plan.FirstPiece().count[2];
  const bool narrow = width < 8;
  PieceReader<T> reader(plan, images, kZeros);
  std::vector<T> spread(narrow * reader.room());
  std::vector<WordOf<Real>> counts(narrow ? reader.room() : width + kLanes);
  for (int64_t i = 0, size = counts.size(); i < size; ++i)
    counts[i] = -int64_t{narrow ? i % pitch < width && (i / pitch + 1) % (most_rows + 1) : true};
  double totals[2] = {};
  int64_t done = 0;
  const auto add_piece = [&](const auto& job) IMGOPS_INLINED {
    const int64_t planes = job.piece.count[0], rows = job.piece.count[2];
    const auto window = reader.WindowOf(job, narrow);
    const Blender<T> slopes[] = {{WeightsOf<T>(plan, job.box, 1, 0), channels, window.row_pitch},
                                 {WeightsOf<T>(plan, job.box, 0, 1), channels, window.row_pitch}};
    Vector<Real> sums[2][kSumVectors] = {};
    const auto add_row = [&](const T* from, const T* dy, int64_t length) IMGOPS_INLINED {
      const auto add = [&](int v, int64_t i, int n) IMGOPS_INLINED {
        const auto given = ReadValues(dy + i, n);
        const Mask mask = (Mask)ReadValues(counts.data() + i, n);
        for (int axis = 0; axis < 2; ++axis)
          sums[axis][v] += (Vector<Real>)((Mask)(given * slopes[axis](from + i)) & mask);
      };
      int64_t i = 0;
      for (; i + kStep <= length; i += kStep) {
        IMGOPS_UNROLL_ALL
        for (int v = 0; v < kSumVectors; ++v) add(v, i + v * kLanes, kLanes);
        Prefetch<kToSecondCache>(from + i, window.ahead);
      }
      IMGOPS_UNROLL_ALL
      for (int v = 0; v < kSumVectors; ++v, i += kLanes) {
        if (i < length) add(v, i, Min<int64_t>(length - i, kLanes));
      }
    };
    const T* dy = glimpses + job.result;
    if (narrow) {
      const int64_t sides[] = {1, rows, plan.map.size[2] - 1}, start[3] = {};
      const int64_t size[] = {1, rows + 1, plan.map.size[2]};
      CutBox(dy, sides, channels, start, size, planes, spread.data(), 0, {});
      dy = spread.data();
    }
    const int64_t length = narrow ? (planes * (rows + 1) - 1) * pitch : width;
    for (int64_t plane = 0; plane < (narrow ? 1 : planes); ++plane) {
      for (int64_t row = 0; row < (narrow ? 1 : rows); ++row, dy += width)
        add_row(window.values + plane * window.plane_pitch + row * window.row_pitch, dy, length);
    }
    const bool ends = ++done % pieces == 0;
    for (int axis = 0; axis < 2; ++axis) {
      Real few[4] = {};
      AddLanes(sums[axis], few);
      totals[axis] += (few[0] + few[1]) + (few[2] + few[3]);
      if (ends) offsets_grad[2 * job.box.number + axis] = std::exchange(totals[axis], 0);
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
    if (!plan.tiny) return OffsetsGradOf(plan, queue, images, dy, offsets_grad);
    ForEachTinyBlock<T>(plan, queue, [&](auto& tiny) {
      tiny.OffsetsGrad(static_cast<const T*>(images), dy, offsets_grad);
    });
  });
}

IMGOPS_ISA_END
