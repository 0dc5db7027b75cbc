// Shows a strip of any tensor's rows in float or double: channels last, or else as planes.
//
// A tensor that is like that already is used where it lies. Other rows are converted as they are
// needed, and kept for as long as later rows of the output reach them.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "cc/cpu/local/plan.h"
#include "cc/cpu/local/prefetch.h"
#include "cc/cpu/simd/lanes.h"
#include "cc/cpu/simd/wide.h"

IMGOPS_ISA_BEGIN

// Calls `visit(first, count)` for vectors that cover `total` values. The last may overlap.
template <int kLanes, class Visitor>
IMGOPS_INLINE void CoverWithVectors(int64_t total, Visitor&& visit) {
  if (total < kLanes) return visit(0, total);
  for (int64_t i = 0; i < total; i += kLanes) visit(Min(i, total - kLanes), kLanes);
}

// The rows of a matrix, each of adjacent values.
template <class T>
struct Lying {
  T* first;
  int64_t pitch;
};

// It goes along the rows of the tensor, which is `from` if it kReads, and else `to`.
template <bool kReads, class From, class To>
IMGOPS_OUTLINE void TransposeValues(Lying<const From> from, int64_t rows, int64_t columns,
                                    Lying<To> to) {
  constexpr int kLanes = Wide<From>::kLanes;
  CoverWithVectors<kLanes>(
      kReads ? rows : columns, [&](int64_t outer, int lines) __attribute__((always_inline)) {
        CoverWithVectors<kLanes>(
            kReads ? columns : rows, [&](int64_t inner, int length) __attribute__((always_inline)) {
              const int64_t row = kReads ? outer : inner, column = kReads ? inner : outer;
              const int height = kReads ? lines : length, width = kReads ? length : lines;
              typename Wide<From>::Type block[kLanes] = {};
              const From* source = from.first + row * from.pitch + column;
              IMGOPS_UNROLL_ALL
              for (int i = 0; i < kLanes; ++i, source = InRegister(source + from.pitch)) {
                if (i < height) block[i] = ReadValues(source, width);
              }
              TransposeSquare(block);
              To* target = to.first + column * to.pitch + row;
              IMGOPS_UNROLL_ALL
              for (int i = 0; i < kLanes; ++i, target = InRegister(target + to.pitch)) {
                if (i < width) WriteValues(target, block[i], height);
              }
            });
      });
}

// The same for pixels of a few channels, which would leave a square mostly empty.
template <int kChannels, bool kToPlanes, class T>
IMGOPS_OUTLINE void Interleave(const T* __restrict from, T* __restrict to, int64_t pixels,
                               int64_t pitch) {
#pragma GCC ivdep
  for (int64_t x = 0; x < pixels; ++x) {
    for (int c = 0; c < kChannels; ++c) {
      const int64_t in_planes = c * pitch + x, in_pixels = x * kChannels + c;
      to[kToPlanes ? in_planes : in_pixels] = from[kToPlanes ? in_pixels : in_planes];
    }
  }
}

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
  int64_t pitch_of_planes_in_place() const {
    return as_planes_ && !converts_ ? BytesToNextRow() : 0;
  }

  // Its first value is that of the first column.
  const Real* Read(const RowNumber& number) {
    const int64_t offset = OffsetOf(number), count = columns_.size();
    if (!converts_ && (as_planes_ || offset + room_ <= size_)) {
      return static_cast<const Real*>(data_) + offset;
    }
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

  int64_t OffsetOf(const RowNumber& n) const {
    const int64_t pixel = (n.z * height_ + n.y) * width_ + columns_.begin;
    return n.image * pixels_ * channels + pixel * (holds_planes_ ? 1 : channels);
  }

  template <bool kReads, bool kToPlanes, class From, class To>
  void Turn(const From* from, To* to, int64_t plane_pitch) const {
    const int64_t count = columns_.size();
    if constexpr (std::is_same_v<From, float> && std::is_same_v<To, float>) {
      if (channels == 2) return Interleave<2, kToPlanes>(from, to, count, plane_pitch);
      if (channels == 3) return Interleave<3, kToPlanes>(from, to, count, plane_pitch);
      if (channels == 4) return Interleave<4, kToPlanes>(from, to, count, plane_pitch);
    }
    kToPlanes
        ? TransposeValues<kReads, From, To>({from, channels}, count, channels, {to, plane_pitch})
        : TransposeValues<kReads, From, To>({from, plane_pitch}, channels, count, {to, channels});
  }

  template <bool kReads>
  void Convert(int64_t offset, Real* row) const {
    const auto convert = [&](auto* tensor) {
      auto* const stored = tensor + offset;
      if (holds_planes_ && !as_planes_)
        return kReads ? Turn<true, false>(stored, row, pixels_)
                      : Turn<false, true>(row, stored, pixels_);
      if (!holds_planes_ && as_planes_)
        return kReads ? Turn<true, true>(stored, row, kept_pitch_)
                      : Turn<false, false>(row, stored, kept_pitch_);
      for (int64_t c = 0, count = columns_.size() * column_step(); c < (as_planes_ ? channels : 1);
           ++c) {
        if (kReads) WidenValues(row + c * kept_pitch_, stored + c * pixels_, count);
        if (!kReads) NarrowValues(stored + c * pixels_, row + c * kept_pitch_, count);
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
  int64_t kept_pitch_ = 0, room_ = 0;
};

IMGOPS_ISA_END
