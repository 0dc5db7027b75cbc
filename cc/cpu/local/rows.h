// Shows a strip of any tensor's rows in float or double: channels last, or else as planes.
//
// A tensor that is like that already is used where it lies. Other rows are converted as they are
// needed, and kept for as long as later rows of the output reach them.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "cc/cpu/local/terms.h"
#include "cc/cpu/simd/transpose.h"
#include "cc/cpu/simd/wide.h"

IMGOPS_ISA_BEGIN

struct RowNumber {
  int64_t image, z, y;
};

// The loops may read on past a row that is channels last: by a vector, and its spare columns.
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

  void SetColumns(Span columns, int64_t spare_columns = 0) {
    columns_ = {columns.begin / repeats_, columns.end / repeats_};
    // An odd number of lines apart, planes fall into different sets of the cache.
    kept_pitch_ = (CeilDiv<int64_t>(columns.size(), kLineValues) | 1) * kLineValues;
    room_ = (as_planes_ ? kept_pitch_ : columns.size() + spare_columns) * channels + kLineValues;
    for (Kept& kept : kept_) kept.offset = -1;
  }

  // In what Read and Write show.
  int64_t column_step() const { return as_planes_ ? 1 : channels; }
  int64_t channel_step() const { return !as_planes_ ? 1 : converts_ ? kept_pitch_ : pixels_; }
  int64_t pitch_of_planes_in_place() const { return as_planes_ * !converts_ * BytesToNextRow(); }

  // Its first value is that of the first column.
  const Real* Read(const RowNumber& number) {
    const int64_t offset = OffsetOf(number), count = columns_.size();
    if (!converts_ && (as_planes_ || offset + room_ <= size_)) return in_place(offset);
    Kept& kept = KeptFor(number);
    if (std::exchange(kept.offset, offset) == offset) return kept.values;
    Convert<true>(offset, kept.values);
    for (int64_t c = 0; c < channels && repeats_ > 1; ++c) {
      Real* const plane = kept.values + c * kept_pitch_;
      // Each fill reaches back over those that come after it, and so takes no branch.
      const int64_t spill = Max<int64_t>(Wide<Real>::kLanes - repeats_, 0);
      for (int64_t x = count - 1; x >= 0; --x) {
        const int64_t more = x * (repeats_ - 1) >= spill ? spill : 0;
        Fill(reinterpret_cast<char*>(plane + x * repeats_ - more),
             (Bytes)(plane[x] - Vector<Real>{}), (repeats_ + more) * sizeof(Real));
      }
    }
    return kept.values;
  }

  // The memory of the row so many `rows` further on.
  Stretches Ahead(const RowNumber& number, int64_t rows) const {
    const int64_t value = Element{scalar_}.bytes(), planes = holds_planes_ ? channels : 1;
    return {uintptr_t(data_) + OffsetOf(number) * value + uint64_t(rows) * BytesToNextRow(),
            columns_.size() * (holds_planes_ ? 1 : channels) * value, planes, pixels_ * value};
  }

  void Clear(Real* row) const {
    for (int64_t c = 0; c < (as_planes_ ? channels : 1); ++c)
      std::fill_n(row + c * channel_step(), columns_.size() * repeats_ * column_step(), Real{0});
  }

  // Calls `make(row)`, which writes every value and nothing beyond. Repeated pixels are added up.
  template <class Maker>
  IMGOPS_INLINE void Write(const RowNumber& number, const Maker& make) {
    const int64_t offset = OffsetOf(number);
    Real* const row = converts_ ? KeptFor(number).values : in_place(offset);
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

  Kept& KeptFor(const RowNumber& n) {
    Kept& kept = kept_[n.z % kept_slices_ * kept_rows_ + n.y % kept_rows_];
    kept.room.resize(room_ + kLineValues);
    kept.values = kept.room.data() + -uintptr_t(kept.room.data()) % kLineBytes / sizeof(Real);
    return kept;
  }

  // For a signal, that is the next strip.
  int64_t BytesToNextRow() const {
    return (height_ > 1 ? width_ : columns_.size()) * (holds_planes_ ? 1 : channels) *
           Element{scalar_}.bytes();
  }

  Real* in_place(int64_t offset) const { return static_cast<Real*>(data_) + offset; }
  int64_t OffsetOf(const RowNumber& n) const {
    const int64_t pixel = (n.z * height_ + n.y) * width_ + columns_.begin;
    return n.image * pixels_ * channels + pixel * (holds_planes_ ? 1 : channels);
  }

  // Half precision changes its layout before it widens, and after it narrows.
  template <bool kReads, class T>
  void Convert(T* stored, Real* row) {
    constexpr bool kWidens = !std::is_same_v<T, Real>;
    const bool turns = holds_planes_ != as_planes_;
    const int64_t count = columns_.size(), kept_pitch = as_planes_ ? kept_pitch_ : channels;
    const auto [lines, length, pitch] = holds_planes_ ? std::array{channels, count, pixels_}
                                                      : std::array{count, channels, channels};
    turned_.resize(kWidens * turns * room_);
    T* const alike = turns ? static_cast<T*>(kWidens ? turned_.data() : (void*)row) : stored;
    if (kReads && turns) TransposeValues(stored, pitch, lines, length, alike, kept_pitch);
    for (int64_t c = 0; (kWidens || !turns) && c < (as_planes_ ? channels : 1); ++c) {
      T* const narrow = alike + c * (turns ? kept_pitch_ : pixels_);
      if (kReads) WidenValues(row + c * kept_pitch_, narrow, count * column_step());
      if (!kReads) NarrowValues(narrow, row + c * kept_pitch_, count * column_step());
    }
    if (!kReads && turns) TransposeValues(alike, kept_pitch, length, lines, stored, pitch);
  }

  template <bool kReads>
  void Convert(int64_t offset, Real* row) {
    VisitFloat(scalar_, [&](auto value) {
      if constexpr (std::is_same_v<Accumulator<decltype(value)>, Real>)
        Convert<kReads>(static_cast<decltype(value)*>(data_) + offset, row);
    });
  }

  void* const data_;
  const Scalar scalar_;
  const bool as_planes_, holds_planes_;
  const int64_t repeats_;
  const bool converts_;
  const int64_t width_, height_, pixels_, size_, kept_slices_, kept_rows_;
  std::vector<Kept> kept_;
  std::vector<uint16_t> turned_;
  Span columns_ = {};  // as they are stored
  int64_t kept_pitch_ = 0, room_ = 0;
};

IMGOPS_ISA_END
