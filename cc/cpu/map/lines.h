// Executes the Lines of a Sweep.
#pragma once

#include <array>

#include "cc/cpu/map/loops.h"
#include "cc/cpu/simd/transpose.h"
#include "cc/cpu/simd/wide.h"

IMGOPS_ISA_BEGIN

// Words that lie `step` apart in a row, in rows that lie `row_step` apart.
template <class Word>
struct Matrix {
  Word* first;
  int64_t step, row_step;
};

template <class T>
IMGOPS_INLINE void MoveMatrix(const Matrix<const T> source, const Matrix<T> target, int64_t rows,
                              int64_t count, const int32_t* places = nullptr) {
  const auto [first, step, row_step] = source;
  const auto for_each_row = [&](const auto& visit) IMGOPS_INLINED {
    for (int64_t r = 0; r < rows; ++r)
      visit(source.first + r * source.row_step, target.first + r * target.row_step);
  };
  // `place(i)` is where word i of a row lies.
  const auto move = [&](auto target_step, const auto& place) IMGOPS_INLINED {
    for_each_row([&](const T* __restrict from, T* __restrict to) IMGOPS_INLINED {
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i) Store(to + i * target_step, Load<T>(from + place(i)));
    });
  };
  if (places) return move(target.step, [&](int64_t i) { return places[i] * source.step; });
  if (target.step == 1 && step == 1)
    return WithCopy<sizeof(T)>(count * sizeof(T), kPrefetchBytes, kPrefetchBytes, for_each_row);
  if (target.step == 1 && step == 0) return move(Constant<1>{}, [&](int64_t) { return 0; });
  if (target.step == 1 && step == -1) return move(Constant<1>{}, [&](int64_t i) { return -i; });
  if constexpr (sizeof(T) <= 8) {
    if (Min(rows, count) > 1 && target.step == 1 && row_step == 1)
      return TransposeValues(first, step, count, rows, target.first, target.row_step);
  }
  move(target.step, [&](int64_t i) { return i * source.step; });
}

void MoveLines(const Lines& lines, int word_bytes, bool back, const char* source,
               const char* fill_pattern, char* target) {
  const auto from = back ? &Offsets::result : &Offsets::image;
  const auto to = back ? &Offsets::image : &Offsets::result;
  const int64_t reads = source != nullptr;
  WithConstant<1, 2, 4, 8, 16>(word_bytes, [&](auto bytes) {
    using T = std::conditional_t<bytes == 16, std::array<char, 16>, WordOf<char[bytes]>>;
    const T* const first = reinterpret_cast<const T*>(source ? source : fill_pattern);
    const auto [step, row_step] = std::pair(lines.step, lines.row_step);
    for (const Offsets& start : lines.starts) {
      const Offsets at = start + lines.shift;
      MoveMatrix<T>({first + reads * at.*from, reads * step.*from, reads * row_step.*from},
                    {reinterpret_cast<T*>(target) + at.*to, step.*to, row_step.*to}, lines.rows,
                    lines.count, lines.places);
    }
  });
}

// Calls `visit(values, step, at)` for each line. Where the sums are adjacent but the values are
// not, these are first lined up, so that vectors can add them.
template <class T, class Visitor>
IMGOPS_INLINE void ForEachLine(const Lines lines, const T* result, const Visitor& visit) {
  const int64_t count = lines.count, rows = lines.rows, step = lines.step.result;
  const bool lines_up = lines.step.image == 1 && step != 1 && !lines.places && count * rows >= 64;
  T buffer[kBoxValues];
  for (const Offsets& start : lines.starts) {
    Offsets at = start + lines.shift;
    if (lines_up)
      MoveMatrix<T>({result + at.result, step, lines.row_step.result}, {buffer, 1, count}, rows,
                    count);
    for (int64_t row = 0; row < rows; ++row, at = at + lines.row_step)
      visit(lines_up ? buffer + row * count : result + at.result, lines_up ? 1 : step, at);
  }
}

template <class T>
void AddLines(const Lines& lines, const T* result, Accumulator<T>* sums) {
  const int64_t count = lines.count, to_step = lines.step.image;
  const int32_t* const places = lines.places;
  ForEachLine(lines, result, [=](const T* from, int64_t step, Offsets at) IMGOPS_INLINED {
    if (!places && to_step == 0) return void(sums[at.image] += Total(from, step, count));
    if (!places && to_step == 1 && step == 1) return AddValues(sums + at.image, from, count);
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i)
      sums[at.image + (places ? places[i] : i) * to_step] += ReadFew<1>(from + i * step);
  });
}

// For windows. Adds the weighted values to `sums`, and the weights to `cover` if there is one.
template <class T, class Real>
void BlendLines(const Lines& lines, const T* result, const Real* weights, Real* sums, Real* cover) {
  const int64_t count = lines.count, to_step = lines.step.image, tap_step = lines.step.tap;
  ForEachLine(lines, result, [&](const T* from, int64_t step, Offsets at) IMGOPS_INLINED {
    const bool adjacent = to_step == 1 && step == 1 && tap_step <= 1;
    const Real* const weight = weights + at.tap;
    for (int64_t i = 0; i < count && !adjacent; ++i) {
      sums[at.image + i * to_step] += weight[i * tap_step] * ReadFew<1>(from + i * step);
      if (cover) cover[at.image + i * to_step] += weight[i * tap_step];
    }
    ForEachVector<T>(adjacent * count, [&](int64_t i, int n) IMGOPS_INLINED {
      const auto factors = tap_step ? ReadValues(weight + i, n) : *weight - Vector<Real>{};
      const int64_t to = at.image + i;
      WriteValues(sums + to, ReadValues(sums + to, n) + factors * ReadValues(from + i, n), n);
      if (cover) WriteValues(cover + to, ReadValues(cover + to, n) + factors, n);
    });
  });
}

// `from` and `to` begin with the first of these values of the image.
template <class From, class To>
void DivideByReaders(const ReaderCounts& counts, Span values, const From* from, To* to) {
  using Real = Accumulator<To>;
  const int64_t width = counts.row().size();
  for (int64_t row = values.begin / width; row * width < values.end; ++row) {
    const Span part = Span{0, width}.Inside(row * width - values.begin, values.size());
    const Real factor = counts.Factor(row);
    const float* const readers = counts.row().data() + part.begin;
    ForEachVector<To>(part.size(), [&](int64_t i, int n) IMGOPS_INLINED {
      Vector<Real> divisors = factor - Vector<Real>{};
      if constexpr (std::is_same_v<Real, float>)
        divisors *= ReadValues(readers + i, n);
      else
        for (int lane = 0; lane < n; ++lane) divisors[lane] *= readers[i + lane];
      WriteValues(to + i, ReadValues(from + i, n) / divisors, n);
    });
    from += part.size(), to += part.size();
  }
}

void Divide(const ReaderCounts& counts, Span values, Scalar scalar, const void* image, void* out) {
  VisitFloat(scalar, [&](auto value) {
    using T = decltype(value);
    DivideByReaders(counts, values, static_cast<const T*>(image) + values.begin,
                    static_cast<T*>(out) + values.begin);
  });
}

void SumSweep(const Sweep& sweep, WorkQueue& queue, Scalar scalar, const void* result,
              Blending blending, const std::optional<ReaderCounts>& counts, void* image) {
  VisitScalar(scalar, [&](auto value) {
    using T = decltype(value);
    using Sum = Accumulator<T>;
    constexpr bool kNarrow = !std::is_same_v<T, Sum>, kFloat = !std::is_integral_v<T>;
    const Sum* const weights = static_cast<const Sum*>(blending.weights);
    const T* const from = static_cast<const T*>(result);
    std::vector<Sum> wide, cover;
    queue.ForEach([&](int64_t number) {
      const Span band = sweep.Band(number);
      T* const to = static_cast<T*>(image) + band.begin;
      wide.resize(kNarrow * band.size()), cover.assign((weights && blending.mean) * band.size(), 0);
      Sum* const sums = kNarrow ? wide.data() : reinterpret_cast<Sum*>(to);
      memset(sums, 0, band.size() * sizeof(Sum));
      sweep.WalkBand(number, [&](Lines lines) {
        lines.shift.image -= band.begin;
        if (!weights) return AddLines(lines, from, sums);
        if constexpr (kFloat)
          BlendLines(lines, from, weights, sums, blending.mean ? cover.data() : nullptr);
      });
      if constexpr (kFloat) counts ? DivideByReaders(*counts, band, sums, sums) : void();
      for (size_t i = 0; i < cover.size(); ++i) sums[i] = cover[i] == 0 ? 0 : sums[i] / cover[i];
      if constexpr (kNarrow) NarrowValues(to, sums, band.size());
    });
  });
}

IMGOPS_ISA_END
