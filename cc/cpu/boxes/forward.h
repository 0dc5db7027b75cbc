// The kernels that read boxes from the image: Crop, Glimpse, and the gradient of its offsets.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "cc/cpu/boxes/bilinear.h"
#include "cc/cpu/boxes/loops.h"
#include "cc/cpu/boxes/points.h"
#include "cc/cpu/memory.h"

IMGOPS_ISA_BEGIN

// Boxes lie at random, so pieces are placed many at a time, and prefetched about so many rows on.
constexpr int64_t kBatch = 64, kRowsAhead = 32, kMostPiecesAhead = 8;

template <class T>
class PieceReader {
 public:
  struct Job {
    PlacedBox box;
    Piece piece;
    int64_t origin;  // where its first value would be in the images
  };
  // What a bilinear piece reads: in the image itself if that will do, and else in a buffer.
  struct Window {
    const T* values;
    int64_t plane_pitch, row_pitch, ahead;
  };

  PieceReader(const BoxPlan& plan, const void* images, const char* fill_pattern)
      : plan_(plan),
        images_(static_cast<const T*>(images)),
        by_points_(plan.ByPoints()),
        cutter_(plan.map, by_points_, fill_pattern),
        first_(plan.FirstPiece()),
        whole_(plan.whole()),
        pitches_(Pitches::Dense(plan.map.in, plan.map.channels)),
        pieces_(plan.pieces()),
        ahead_(Min(CeilDiv(kRowsAhead * pieces_, plan.rows()), kMostPiecesAhead)) {}

  // Calls `visit(jobs, count)` for these pieces, up to `most` at a time.
  template <class Visitor>
  IMGOPS_INLINE void ForEachBatch(Span items, int64_t most, const Visitor& visit) {
    const int64_t per_image = plan_.map.per_image ? plan_.map.per_image : INT64_MAX;
    int64_t number = items.begin / pieces_, piece = items.begin % pieces_;
    int64_t image = number / per_image, left = per_image - number % per_image;
    for (int64_t placed = 0; items.size() > 0;) {
      for (; placed < Min(items.size(), most + ahead_); ++placed) {
        Place(number, image, piece, jobs_ + placed);
        if (++piece < pieces_) continue;
        piece = 0, ++number;
        if (--left == 0) left = per_image, ++image;
      }
      for (int64_t i = placed; i < Min(placed, most) + ahead_; ++i) jobs_[i].origin = jobs_[i - 1].origin;
      const int64_t count = Min(placed, most);
      visit(jobs_, count);
      std::copy(jobs_ + count, jobs_ + placed, jobs_);
      items.begin += count, placed -= count;
    }
  }

  // Writes all that the piece reads, with the fill value or noise outside the image.
  IMGOPS_INLINE void Cut(const Job& job, T* to) const {
    const auto& [first, count] = job.piece;
    const Position& at = job.box.position;
    const int64_t start[] = {at.start[0] + first[1], at.start[1] + first[2], at.start[2]};
    const int64_t size[] = {count[1], count[2] + plan_.rim(), plan_.map.size[2]};
    const T* const planes = images_ + (at.image * plan_.map.planes + first[0]) * pitches_.of[0];
    if (by_points_) Prefetch(reinterpret_cast<const char*>(images_), (&job)[ahead_].origin * sizeof(T));
    const bool inside = cutter_.Cut(planes, start, size, count[0], Ahead(job), to);
    if constexpr (!std::is_integral_v<T>) {
      if (plan_.seed && !inside && plan_.glimpse->noise != Noise::kZero) DrawNoise(job, to);
    }
  }

  // Calls `visit(job, window)`. Cutting a batch first keeps loads from waiting for fresh stores.
  template <class Visitor>
  IMGOPS_INLINE void ForEachWindow(Span items, const Visitor& visit) {
    const CropMap& map = plan_.map;
    const int64_t row = map.size[2] * map.channels, room = first_.count[0] * (first_.count[2] + 1) * row;
    const int64_t most = Clamp<int64_t>(kPieceValues / room, 1, kBatch);
    const int64_t end = map.images * map.planes * pitches_.of[0] - Wide<T>::kLanes;
    buffer_.resize(most * room + Wide<T>::kLanes);
    ForEachBatch(items, most, [&](const Job* jobs, int64_t count) __attribute__((always_inline)) {
      Window windows[kBatch];
      for (int64_t i = 0; i < count; ++i) {
        const auto& [box, piece, origin] = jobs[i];
        const int64_t top = box.y.start + piece.first[2], rows = piece.count[2] + 1;
        const int64_t last = origin + (piece.count[0] - 1) * pitches_.of[0] + (rows - 1) * pitches_.of[2];
        if (top >= 0 && top + rows <= map.in[1] && box.x.start >= 0 &&
            box.x.start + map.size[2] <= map.in[2] && last + row <= end) {
          windows[i] = {images_ + origin, pitches_.of[0], pitches_.of[2], Ahead(jobs[i])};
        } else {
          Cut(jobs[i], buffer_.data() + i * room);
          windows[i] = {buffer_.data() + i * room, rows * row, row, 0};
        }
      }
      for (int64_t i = 0; i < count; ++i) visit(jobs[i], windows[i]);
    });
  }

  // Of the piece's first value in the result.
  IMGOPS_INLINE int64_t Offset(const Job& job) const {
    const int64_t* const first = job.piece.first;
    const int64_t plane = job.box.number * whole_.count[0] + first[0];
    return ((plane * whole_.count[1] + first[1]) * whole_.count[2] + first[2]) * plan_.row_values();
  }

 private:
  IMGOPS_INLINE void Place(int64_t number, int64_t image, int64_t piece, Job* job) const {
    plan_.Place(number, image, &job->box);
    job->piece = whole_;
    for (int d = 2; d >= 0 && pieces_ > 1; --d) {
      const int64_t along = CeilDiv(whole_.count[d], first_.count[d]);
      job->piece.first[d] = piece % along * first_.count[d], piece /= along;
      job->piece.count[d] = Min(first_.count[d], whole_.count[d] - job->piece.first[d]);
    }
    const Position& at = job->box.position;
    const int64_t* const first = job->piece.first;
    // Far outside it may wrap, and is then only prefetched.
    job->origin = (at.image * whole_.count[0] + first[0]) * uint64_t(pitches_.of[0]) +
                  (at.start[0] + first[1]) * uint64_t(pitches_.of[1]) +
                  (at.start[1] + first[2]) * uint64_t(pitches_.of[2]) + at.start[2] * plan_.map.channels;
  }

  IMGOPS_INLINE int64_t Ahead(const Job& job) const {
    return ((&job)[ahead_].origin - uint64_t(job.origin)) * sizeof(T);
  }

  IMGOPS_OUTLINE void DrawNoise(const Job& job, T* to) const {
    const CropMap& map = plan_.map;
    const auto& [first, count] = job.piece;
    const int64_t width = map.size[2] * map.channels;
    const Span across = Span{0, width}.Inside(job.box.x.start * map.channels, pitches_.of[2]);
    for (int64_t plane = first[0]; plane < first[0] + count[0]; ++plane) {
      const uint64_t key = NoiseKey(plan_.seed, job.box.number * map.planes + plane);
      for (int64_t row = first[2]; row < first[2] + count[2] + plan_.rim(); ++row, to += width) {
        const bool inside = uint64_t(job.box.y.start + row) < uint64_t(map.in[1]);
        for (const Span part : {Span{0, inside ? across.begin : width}, {inside ? across.end : width, width}}) {
          const auto draw = [=](Noise noise) __attribute__((always_inline)) {
            for (int64_t i = part.begin; i < part.end; ++i)
              to[i] = imgops::DrawNoise<T>(noise, key, NoisePosition(row, i));
          };
          // With a constant, the loop vectorises.
          plan_.glimpse->noise == Noise::kUniform ? draw(Noise::kUniform) : draw(Noise::kGaussian);
        }
      }
    }
  }

  const BoxPlan plan_;
  const T* const images_;
  const bool by_points_;
  const Cutter<WordOf<T>> cutter_;
  const Piece first_, whole_;
  const Pitches pitches_;
  const int64_t pieces_, ahead_;
  Job jobs_[kBatch + kMostPiecesAhead] = {};
  std::vector<T> buffer_;
};

template <class T>
IMGOPS_OUTLINE void BlendPieces(const BoxPlan plan, PieceReader<T>& reader, Span items, T* glimpses) {
  constexpr int kLanes = Wide<T>::kLanes;
  const int64_t width = plan.row_values();
  // Up to the last box that these pieces finish, a store may run on into what is written next.
  const T* const loose_end = glimpses + items.end / plan.pieces() * plan.rows() * width;
  reader.ForEachWindow(items, [&](const auto& job, const auto window) __attribute__((always_inline)) {
    const Blender<T> blend(WeightsOf<T>(plan, job.box), plan.map.channels, window.row_pitch);
    T* to = glimpses + reader.Offset(job);
    for (int64_t plane = 0; plane < job.piece.count[0]; ++plane) {
      const T* from = window.values + plane * window.plane_pitch;
      if (window.ahead) PrefetchAll(from, width * sizeof(T), window.ahead);
      for (int64_t row = job.piece.count[2]; row > 0; --row, from += window.row_pitch, to += width) {
        const bool loose = loose_end - to >= width + kLanes;
        for (int64_t i = 0; i < width; i += kLanes) {
          WriteValues(to + i, blend(from + i), loose ? kLanes : Min<int64_t>(width - i, kLanes));
          Prefetch<kToSecondCache>(reinterpret_cast<const char*>(from + window.row_pitch + i), window.ahead);
        }
      }
    }
  });
}

void CutBoxes(const BoxPlan& plan, WorkQueue& queue, const void* images, const char* fill_pattern,
              void* boxes) {
  VisitScalar(plan.scalar, [&](auto value) {
    using T = decltype(value);
    PieceReader<T> reader(plan, images, fill_pattern);
    for (Span items; queue.Take(&items);) {
      if (!plan.rim()) {
        reader.ForEachBatch(items, kBatch, [&](const auto* jobs, int64_t count) {
          for (int64_t i = 0; i < count; ++i) reader.Cut(jobs[i], static_cast<T*>(boxes) + reader.Offset(jobs[i]));
        });
      } else if constexpr (!std::is_integral_v<T>) {
        BlendPieces(plan, reader, items, static_cast<T*>(boxes));
      }
    }
  });
}

// One Sum per column, added up last: an order that vectorises alike at any vector width.
template <class T, class Sum>
void OffsetsGradOf(const BoxPlan plan, WorkQueue& queue, const void* images, const T* glimpses,
                   float* offsets_grad) {
  constexpr int kLanes = Wide<T>::kLanes;
  using Sums = Vector<Sum, kLanes * sizeof(Sum)>;
  const int64_t width = plan.row_values(), height = plan.whole().count[2], pieces = plan.pieces();
  const T* const end = glimpses + plan.map.crops * plan.rows() * width;
  PieceReader<T> reader(plan, images, FillPattern(nullptr, {plan.scalar}).bytes);
  std::vector<Sum> columns(2 * (width + kLanes));
  const auto add_piece = [&](const auto& job, const auto window) __attribute__((always_inline)) {
    const auto& [first, count] = job.piece;
    for (int axis = 0; axis < 2; ++axis) {
      const Blender<T> slopes(WeightsOf<T>(plan, job.box, !axis, axis), plan.map.channels, window.row_pitch);
      Sum* const sums = columns.data() + axis * (width + kLanes);
      for (int64_t i = 0; i < width; i += kLanes) {
        Sums sum = {};
        if (first[0] + first[2] > 0) memcpy(&sum, sums + i, sizeof sum);
        const T* dy = glimpses + reader.Offset(job) + i;
        for (int64_t plane = 0; plane < count[0]; ++plane) {
          const T* from = window.values + plane * window.plane_pitch + i;
          for (int64_t row = count[2]; row > 0; --row, from += window.row_pitch, dy += width) {
            const auto products = ReadValues(dy, Min<int64_t>(end - dy, kLanes)) * slopes(from);
            sum += __builtin_convertvector(products, Sums);
            Prefetch<kToSecondCache>(reinterpret_cast<const char*>(axis ? from : dy), axis ? window.ahead : kPieceValues * sizeof(T));
          }
        }
        memcpy(sums + i, &sum, sizeof sum);
      }
      if (first[0] + count[0] < plan.map.planes || first[2] + count[2] < height) continue;
      offsets_grad[2 * job.box.number + axis] = std::accumulate(sums, sums + width, Sum{0});
    }
  };
  for (Span boxes; queue.Take(&boxes);) reader.ForEachWindow({boxes.begin * pieces, boxes.end * pieces}, add_piece);
}

void OffsetsGrad(const BoxPlan& plan, WorkQueue& queue, const void* images, const void* glimpses,
                 float* offsets_grad) {
  // In a narrow glimpse, a few sums take all the terms, so they are double.
  const bool narrow = plan.row_values() <= 3 + (plan.map.planes < 4 ? 0 : 24 / plan.whole().count[2]);
  VisitFloat(plan.scalar, [&](auto value) {
    using T = decltype(value);
    (narrow ? OffsetsGradOf<T, double> : OffsetsGradOf<T, Accumulator<T>>)(
        plan, queue, images, static_cast<const T*>(glimpses), offsets_grad);
  });
}

IMGOPS_ISA_END
