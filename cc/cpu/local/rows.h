// Shows a strip of any tensor's rows in float or double: channels last, or else as planes.
//
// A tensor that is like that already is used where it lies. Other rows are converted as they are
// needed, and kept for as long as later rows of the output reach them.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "cc/cpu/local/plan.h"
#include "cc/cpu/simd/lanes.h"
#include "cc/cpu/simd/wide.h"

IMGOPS_ISA_BEGIN

// Calls `visit(first, count)` for vectors that cover `total` values. The last may overlap.
template <int kLanes, class Visitor>
IMGOPS_INLINE void CoverWithVectors(int64_t total, Visitor&& visit) {
  if (total < kLanes) return visit(0, total);
  for (int64_t i = 0; i < total; i += kLanes) visit(Min(i, total - kLanes), kLanes);
}

// Some lines of a tensor, each of adjacent values.
struct StoredLines {
  int64_t lines, length, pitch;
  int64_t ahead;  // the values to the next row of the image, to prefetch
};

// Between a matrix and its transpose in `kept`, whose lines are `pitch` apart.
template <bool kReads, class T>
IMGOPS_OUTLINE void TransposeKept(T* tensor, const StoredLines matrix, Accumulator<T>* kept,
                                  int64_t pitch) {
  constexpr int kLanes = Wide<T>::kLanes;
  CoverWithVectors<kLanes>(
      matrix.lines, [&](int64_t line, int lines) __attribute__((always_inline)) {
        CoverWithVectors<kLanes>(
            matrix.length, [&](int64_t at, int length) __attribute__((always_inline)) {
              const auto in_tensor = [&](int i) { return tensor + (line + i) * matrix.pitch + at; };
              const auto in_kept = [&](int i) { return kept + (at + i) * pitch + line; };
              typename Wide<T>::Type block[kLanes];
              IMGOPS_UNROLL_ALL
              for (int i = 0; i < kLanes; ++i) {
                block[i] = kReads ? ReadValues(in_tensor(Min(i, lines - 1)), length)
                                  : ReadValues(in_kept(Min(i, length - 1)), kLanes);
                if (i < lines)
                  Prefetch<kToSecondCache>(reinterpret_cast<const char*>(in_tensor(i)),
                                           matrix.ahead * sizeof(T));
              }
              TransposeSquare(block);
              IMGOPS_UNROLL_ALL
              for (int i = 0; i < kLanes; ++i) {
                if (kReads && i < length) WriteValues(in_kept(i), block[i], lines);
                if (!kReads && i < lines) WriteValues(in_tensor(i), block[i], length);
              }
            });
      });
}

struct RowNumber {
  int64_t image, z, y;
};

// The loops may read a whole vector from any value of a row that is channels last.
template <class Real>
class Rows {
 public:
  // It keeps the rows within so many slices and rows of each other.
  Rows(const LocalPlan& plan, LocalTensor tensor, const void* data, int64_t slices, int64_t rows)
      : channels(plan.call.map.channels(tensor)),
        data_(const_cast<void*>(data)),
        scalar_(plan.call.scalar),
        as_planes_(plan.along_pixels),
        holds_planes_(channels == 1 ? as_planes_ : !plan.call.map.channels_last),
        repeats_(tensor == LocalTensor::kImage ? plan.repeats : 1),
        converts_(as_planes_ != holds_planes_ || repeats_ > 1 ||
                  Element{scalar_}.bytes() != sizeof(Real)),
        width_(plan.call.map.side(tensor, 2) / repeats_),
        height_(plan.call.map.side(tensor, 1)),
        pixels_(plan.call.map.pixels(tensor) / repeats_),
        size_(plan.call.map.images * pixels_ * channels),
        kept_slices_(slices),
        kept_rows_(rows),
        kept_(slices * rows) {}

  const int64_t channels;

  void SetColumns(Span columns) {
    columns_ = {columns.begin / repeats_, columns.end / repeats_};
    // An odd number of lines apart, planes fall into different sets of the cache.
    kept_pitch_ = (CeilDiv<int64_t>(columns.size(), kLineValues) | 1) * kLineValues;
    for (Kept& kept : kept_) kept.offset = -1;
  }

  // In what Read and Write show.
  int64_t column_step() const { return as_planes_ ? 1 : channels; }
  int64_t channel_step() const { return !as_planes_ ? 1 : converts_ ? kept_pitch_ : pixels_; }
  int64_t bytes_to_next_row() const { return !converts_ * NextRow() * sizeof(Real); }

  // Its first value is that of the first column.
  const Real* Read(const RowNumber& number) {
    const int64_t offset = OffsetOf(number), count = columns_.size();
    if (!converts_ && (as_planes_ || offset + count * channels + kLineValues <= size_)) {
      return static_cast<const Real*>(data_) + offset;
    }
    Kept& kept = KeptFor(number);
    if (std::exchange(kept.offset, offset) == offset) return kept.values;
    Convert<true>(offset, kept.values);
    for (int64_t c = 0; c < channels && repeats_ > 1; ++c) {
      Real* const plane = kept.values + c * kept_pitch_;
      for (int64_t x = count - 1; x >= 0; --x)
        std::fill_n(plane + x * repeats_, repeats_, Real{plane[x]});
    }
    return kept.values;
  }

  // Where the row `rows` further on would be used in place, and how much of each group to prefetch.
  std::pair<const Real*, int64_t> Later(const Real* row, int64_t rows, int64_t groups) const {
    if (converts_ || channels / groups < kLineValues) return {row, 0};
    const int64_t bytes = (height_ > 1 ? rows : 1) * bytes_to_next_row();
    return {reinterpret_cast<const Real*>(reinterpret_cast<uintptr_t>(row) + bytes),
            channels / groups};
  }

  // Calls `make(row)`, which writes every value and nothing beyond. Repeated pixels are added up.
  template <class Maker>
  IMGOPS_INLINE void Write(const RowNumber& number, const Maker& make) {
    const int64_t offset = OffsetOf(number);
    Real* const row = converts_ ? KeptFor(number).values : static_cast<Real*>(data_) + offset;
    make(row);
    for (int64_t c = 0; c < channels && repeats_ > 1; ++c) {
      Real* const plane = row + c * kept_pitch_;
      for (int64_t x = 0; x < columns_.size(); ++x)
        plane[x] = std::accumulate(plane + x * repeats_, plane + (x + 1) * repeats_, Real{0});
    }
    if (converts_) Convert<false>(offset, row);
  }

 private:
  static constexpr int64_t kLineValues = kLineBytes / sizeof(Real);

  struct Kept {
    int64_t offset = -1;
    std::vector<Real> room;
    Real* values = nullptr;  // on a cache line
  };

  int64_t OffsetOf(const RowNumber& n) const {
    const int64_t pixel = (n.z * height_ + n.y) * width_ + columns_.begin;
    return n.image * pixels_ * channels + pixel * (holds_planes_ ? 1 : channels);
  }

  int64_t NextRow() const {
    return (height_ > 1 ? width_ : columns_.size()) * (holds_planes_ ? 1 : channels);
  }

  Kept& KeptFor(const RowNumber& n) {
    Kept& kept = kept_[n.z % kept_slices_ * kept_rows_ + n.y % kept_rows_];
    kept.room.resize((as_planes_ ? kept_pitch_ : columns_.size()) * channels + 2 * kLineValues);
    kept.values = kept.room.data() +
                  -reinterpret_cast<uintptr_t>(kept.room.data()) % kLineBytes / sizeof(Real);
    return kept;
  }

  template <bool kReads>
  void Convert(int64_t offset, Real* row) const {
    const int64_t count = columns_.size();
    const auto convert = [&](auto* tensor) {
      if (holds_planes_ != as_planes_) {
        const StoredLines matrix = holds_planes_
                                       ? StoredLines{channels, count, pixels_, NextRow()}
                                       : StoredLines{count, channels, channels, NextRow()};
        return TransposeKept<kReads>(tensor + offset, matrix, row,
                                     as_planes_ ? kept_pitch_ : channels);
      }
      for (int64_t c = 0; c < (as_planes_ ? channels : 1); ++c) {
        auto* const stored = tensor + offset + c * pixels_;
        if (kReads) WidenValues(row + c * kept_pitch_, stored, count * column_step());
        if (!kReads) NarrowValues(stored, row + c * kept_pitch_, count * column_step());
      }
    };
    if constexpr (std::is_same_v<Real, float>) {
      if (scalar_ == Scalar::kHalf) return convert(static_cast<Half*>(data_));
      if (scalar_ == Scalar::kBFloat16) return convert(static_cast<BFloat16*>(data_));
    }
    convert(static_cast<Real*>(data_));
  }

  void* const data_;
  const Scalar scalar_;
  const bool as_planes_, holds_planes_;
  const int64_t repeats_;
  const bool converts_;
  const int64_t width_, height_, pixels_, size_, kept_slices_, kept_rows_;
  std::vector<Kept> kept_;
  Span columns_ = {};  // as they are stored
  int64_t kept_pitch_ = 0;
};

IMGOPS_ISA_END
