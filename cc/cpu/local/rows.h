// Shows a strip of any tensor's rows channels last, in float or double.
//
// A tensor that is like that already is used where it lies. Other rows are converted as they are
// needed, and kept for as long as later rows of the output reach them.
#pragma once

#include <memory>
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

// `row` has room for a vector more. The last channels go first, as they write over the next pixel.
template <class T>
void ReadPlanes(const T* planes, int64_t pitch, int64_t columns, int64_t channels, int64_t ahead,
                Accumulator<T>* row) {
  constexpr int kLanes = Wide<T>::kLanes;
  for (int64_t c = (channels - 1) / kLanes * kLanes; c >= 0; c -= kLanes) {
    const int64_t last = Min<int64_t>(channels - c, kLanes) - 1;
    CoverWithVectors<kLanes>(columns, [&](int64_t x, int count) __attribute__((always_inline)) {
      typename Wide<T>::Type block[kLanes];
      IMGOPS_UNROLL_ALL
      for (int i = 0; i < kLanes; ++i) {
        const T* const from = planes + (c + Min<int64_t>(i, last)) * pitch + x;
        block[i] = ReadValues(from, count);
        Prefetch<kToSecondCache>(reinterpret_cast<const char*>(from), ahead * sizeof(T));
      }
      TransposeSquare(block);
      IMGOPS_UNROLL_ALL
      for (int i = 0; i < kLanes; ++i) {
        if (i < count) Store(row + (x + i) * channels + c, block[i]);
      }
    });
  }
}

template <class T>
void WritePlanes(T* planes, int64_t pitch, int64_t columns, int64_t channels, int64_t ahead,
                 const Accumulator<T>* row) {
  constexpr int kLanes = Wide<T>::kLanes;
  for (int64_t c = 0; c < channels; c += kLanes) {
    CoverWithVectors<kLanes>(columns, [&](int64_t x, int count) __attribute__((always_inline)) {
      typename Wide<T>::Type block[kLanes];
      IMGOPS_UNROLL_ALL
      for (int i = 0; i < kLanes; ++i) {
        block[i] = Load<typename Wide<T>::Type>(row + (x + Min(i, count - 1)) * channels + c);
      }
      TransposeSquare(block);
      IMGOPS_UNROLL_ALL
      for (int i = 0; i < kLanes; ++i) {
        if (c + i >= channels) continue;
        T* const to = planes + (c + i) * pitch + x;
        WriteValues(to, block[i], count);
        Prefetch<kToSecondCache>(reinterpret_cast<const char*>(to), ahead * sizeof(T));
      }
    });
  }
}

struct RowNumber {
  int64_t image, z, y;
};

// The loops may read a whole vector from any value of a row.
template <class Real>
class Rows {
 public:
  // It keeps the rows within so many slices and rows of each other.
  Rows(const LocalCall& call, LocalTensor tensor, const void* data, int64_t slices, int64_t rows)
      : channels(call.map.channels(tensor)),
        data_(data),
        scalar_(call.scalar),
        planar_(!call.map.channels_last && channels > 1),
        converts_(planar_ || Element{scalar_}.bytes() != sizeof(Real)),
        width_(call.map.side(tensor, 2)),
        height_(call.map.side(tensor, 1)),
        pixels_(call.map.pixels(tensor)),
        size_(call.map.images * pixels_ * channels),
        kept_slices_(slices),
        kept_rows_(rows),
        kept_(slices * rows) {}

  const int64_t channels;

  void SetColumns(Span columns) {
    columns_ = columns;
    for (Kept& kept : kept_) kept.offset = -1;
  }

  // Its first value is that of the first column.
  const Real* Read(const RowNumber& number) {
    const int64_t offset = OffsetOf(number), values = columns_.size() * channels;
    if (!converts_ && offset + values + kSpare <= size_) {
      return static_cast<const Real*>(data_) + offset;
    }
    Kept& kept = KeptFor(number);
    if (std::exchange(kept.offset, offset) == offset) return kept.values.data();
    Real* const row = kept.values.data();
    VisitStored([&](const auto* tensor) {
      if (!planar_) return WidenValues(row, tensor + offset, values);
      ReadPlanes(tensor + offset, pixels_, columns_.size(), channels, width_, row);
    });
    return row;
  }

  // Where the row `rows` further on would be used in place, and how much of each group to prefetch.
  std::pair<const Real*, int64_t> Later(const Real* row, int64_t rows, int64_t groups) const {
    if (converts_ || channels / groups * sizeof(Real) < kLineBytes) return {row, 0};
    const int64_t distance = height_ > 1 ? rows * width_ : columns_.size();
    const auto address = reinterpret_cast<uintptr_t>(row) + distance * sizeof(Real) * channels;
    return {reinterpret_cast<const Real*>(address), channels / groups};
  }

  // Calls `make(row)`, which writes every value and nothing beyond.
  template <class Maker>
  IMGOPS_INLINE void Write(const RowNumber& number, const Maker& make) {
    const int64_t offset = OffsetOf(number);
    Real* const row = converts_ ? KeptFor(number).values.data()
                                : static_cast<Real*>(const_cast<void*>(data_)) + offset;
    make(row);
    if (!converts_) return;
    VisitStored([&](auto* tensor) {
      if (!planar_) return NarrowValues(tensor + offset, row, columns_.size() * channels);
      WritePlanes(tensor + offset, pixels_, columns_.size(), channels, width_, row);
    });
  }

 private:
  static constexpr int64_t kSpare = kVectorBytes / sizeof(Real);

  struct Kept {
    int64_t offset = -1;
    std::vector<Real> values;
  };

  int64_t OffsetOf(const RowNumber& n) const {
    const int64_t pixel = (n.z * height_ + n.y) * width_ + columns_.begin;
    return n.image * pixels_ * channels + pixel * (planar_ ? 1 : channels);
  }

  Kept& KeptFor(const RowNumber& n) {
    Kept& kept = kept_[n.z % kept_slices_ * kept_rows_ + n.y % kept_rows_];
    kept.values.resize(columns_.size() * channels + kSpare);
    return kept;
  }

  template <class Visitor>
  IMGOPS_INLINE void VisitStored(const Visitor& visit) const {
    void* const data = const_cast<void*>(data_);
    if constexpr (std::is_same_v<Real, float>) {
      if (scalar_ == Scalar::kHalf) return visit(static_cast<Half*>(data));
      if (scalar_ == Scalar::kBFloat16) return visit(static_cast<BFloat16*>(data));
    }
    visit(static_cast<Real*>(data));
  }

  const void* const data_;
  const Scalar scalar_;
  const bool planar_, converts_;
  const int64_t width_, height_, pixels_, size_, kept_slices_, kept_rows_;
  std::vector<Kept> kept_;
  Span columns_ = {};
};

IMGOPS_ISA_END
