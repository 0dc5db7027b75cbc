// Reads boxes from the image in pieces that stay in the first cache.
#pragma once

#include <vector>

#include "cc/cpu/boxes/rows.h"
#include "cc/cpu/span.h"

IMGOPS_ISA_BEGIN

template <class T>
class PieceReader {
 public:
  struct Job {
    PlacedBox box;
    Piece piece;
    int64_t result;   // where its first value goes
    uint64_t origin;  // where that would be in the images; far outside them it wraps
    int64_t ahead;    // the bytes from there to a later piece, to prefetch
  };
  // What a bilinear piece reads. Whole vectors may be read from any of its values.
  struct Window {
    const T* values;
    int64_t plane_pitch, row_pitch, ahead;
  };

  PieceReader(const BoxPlan& plan, const void* images, const char* fill_pattern)
      : plan_(plan), images_(static_cast<const T*>(images)), fill_pattern_(fill_pattern) {}

  // Boxes lie at random, so they are placed some rows before they are read.
  template <class Visitor>
  IMGOPS_INLINE void ForEach(Span items, const Visitor& visit) const {
    constexpr int64_t kRowsAhead = 32, kJobs = 8;
    const int64_t ahead = Min(CeilDiv(kRowsAhead * pieces_, plan_.rows()), kJobs - 1);
    Job jobs[kJobs];
    for (int64_t item = items.begin; item < items.end + ahead; ++item) {
      Place(Min(item, items.end - 1), jobs + item % kJobs);
      if (item - ahead < items.begin) continue;
      Job& job = jobs[(item - ahead) % kJobs];
      job.ahead = (jobs[item % kJobs].origin - job.origin) * sizeof(T);
      visit(job);
    }
  }

  // Writes all that the piece reads, with the fill value or noise outside the image.
  IMGOPS_INLINE void Cut(const Job& job, T* to) const {
    const auto& [first, count] = job.piece;
    const Position& at = job.box.position;
    const int64_t start[] = {at.start[0] + first[1], at.start[1] + first[2], at.start[2]};
    const int64_t size[] = {count[1], count[2] + plan_.rim(), map_.size[2]};
    const T* const planes = images_ + (at.image * map_.planes + first[0]) * pitches_.of[0];
    const bool noisy = plan_.IsNoisy();
    if constexpr (!std::is_integral_v<T>) {
      if (noisy && !IsInside(job)) DrawNoise(job, to);
    }
    CutBox(planes, map_.in, map_.channels, start, size, count[0], to, job.ahead,
           noisy ? nullptr : fill_pattern_);
  }

  // In the image itself if that will do, unless it must be `dense`.
  IMGOPS_INLINE Window WindowOf(const Job& job, bool dense) {
    const int64_t planes = job.piece.count[0], rows = job.piece.count[2] + 1,
                  row = map_.size[2] * map_.channels;
    const uint64_t end =
        job.origin + (planes - 1) * pitches_.of[0] + (rows - 1) * pitches_.of[2] + row;
    if (!dense && IsInside(job) &&
        end + Wide<T>::kLanes <= uint64_t(map_.images * map_.planes * pitches_.of[0])) {
      return {images_ + job.origin, pitches_.of[0], pitches_.of[2], job.ahead};
    }
    buffer_.resize(room());
    Cut(job, buffer_.data());
    return {buffer_.data(), rows * row, row, 0};
  }

  // For a dense window, and what is read beyond it.
  int64_t room() const {
    return (first_.count[0] * (first_.count[2] + 1) + 1) * map_.size[2] * map_.channels +
           Wide<T>::kLanes;
  }

 private:
  IMGOPS_INLINE void Place(int64_t item, Job* job) const {
    const int64_t number = pieces_ > 1 ? item / pieces_ : item;
    plan_.Place(number, map_.per_image > 1 ? number / map_.per_image : number, &job->box);
    auto& [first, count] = job->piece = whole_;
    for (int64_t d = 2, piece = item - number * pieces_; d >= 0 && pieces_ > 1; --d) {
      const int64_t along = CeilDiv(whole_.count[d], first_.count[d]);
      first[d] = piece % along * first_.count[d], piece /= along;
      count[d] = Min(first_.count[d], whole_.count[d] - first[d]);
    }
    const int64_t slice = (number * map_.planes + first[0]) * map_.size[0] + first[1];
    job->result = (slice * whole_.count[2] + first[2]) * plan_.row_values();
    const Position& at = job->box.position;
    job->origin = (at.image * map_.planes + first[0]) * uint64_t(pitches_.of[0]) +
                  (at.start[0] + first[1]) * uint64_t(pitches_.of[1]) +
                  (at.start[1] + first[2]) * uint64_t(pitches_.of[2]) + at.start[2] * map_.channels;
  }

  // Of a glimpse.
  IMGOPS_INLINE bool IsInside(const Job& job) const {
    const int64_t top = job.box.y.start + job.piece.first[2], left = job.box.x.start;
    return top >= 0 && top + job.piece.count[2] + plan_.rim() <= map_.in[1] && left >= 0 &&
           left + map_.size[2] <= map_.in[2];
  }

  // It may reach into the image, whose pixels are then copied over it.
  IMGOPS_OUTLINE void DrawNoise(const Job& job, T* to) const {
    const auto& [first, count] = job.piece;
    const int64_t width = map_.size[2] * map_.channels;
    const Span across = Span{0, width}.Inside(job.box.x.start * map_.channels, pitches_.of[2]);
    for (int64_t plane = first[0]; plane < first[0] + count[0]; ++plane) {
      const uint64_t key = NoiseKey(plan_.seed, job.box.number * map_.planes + plane);
      for (int64_t row = first[2]; row < first[2] + count[2] + plan_.rim(); ++row, to += width) {
        const Span inside =
            uint64_t(job.box.y.start + row) < uint64_t(map_.in[1]) ? across : Span{};
        (plan_.glimpse->noise == Noise::kUniform
             ? DrawRow<Noise::kUniform>
             : DrawRow<Noise::kGaussian>)(Mix(key, row), inside, width, to);
      }
    }
  }

  template <Noise kNoise>
  static void DrawRow(uint64_t key, Span inside, int64_t width, T* to) {
    constexpr int kLanes = Wide<T>::kLanes;
    const auto draw = [&](int64_t i, int count) IMGOPS_INLINED {
      Accumulator<T> values[kLanes];
      // The compiler makes vectors of a loop of fixed length.
#pragma GCC unroll 1
      for (int lane = 0; lane < kLanes; ++lane)
        values[lane] = NoiseInRow<T>(kNoise, key, uint32_t(i) + lane);
      WriteValues(to + i, Load<typename Wide<T>::Type>(values), count);
    };
    if (width < kLanes) return draw(0, width);
    for (int64_t i = 0; i < inside.begin; i += kLanes) draw(Min(i, width - kLanes), kLanes);
    for (int64_t i = inside.end; i < width; i += kLanes) draw(Min(i, width - kLanes), kLanes);
  }

  const BoxPlan plan_;
  const CropMap& map_ = plan_.map;
  const T* const images_;
  const char* const fill_pattern_;
  const Piece first_ = plan_.FirstPiece(), whole_ = plan_.whole();
  const Pitches pitches_ = Pitches::Dense(map_.in, map_.channels);
  const int64_t pieces_ = plan_.pieces();
  std::vector<T> buffer_;
};

IMGOPS_ISA_END
