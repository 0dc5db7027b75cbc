// Executes a RowPlan that adds. Included once per instruction set.
//
// Every variant adds in one order: for each of a pixel's sources within the row, first down the
// row's sources, and then that into a total that began at zero. A lane that a shuffle skips adds
// another zero, which changes no bit.

// The sources of one row. A count of them that is known at compile time keeps them in registers;
// 0 stands for any count.
template <class T, int kCount>
struct SourceRows {
  const char* base;
  const int64_t* offsets;
  int count;
  int64_t ahead;
  int64_t own[Max(kCount, 1)];

  IMGOPS_INLINE SourceRows(const char* base, const int64_t* offsets, int count, int64_t ahead)
      : base(base), offsets(offsets), count(count), ahead(ahead) {
    for (int i = 0; i < kCount; ++i) own[i] = offsets[i];
  }

  template <class Reader>
  IMGOPS_INLINE auto SumDown(int64_t column, const Reader& read) const {
    const char* const from = base + column;
    auto sum = read(from + (kCount ? own[0] : offsets[0]));
    for (int i = 1; i < (kCount ? kCount : count); ++i)
      sum += read(from + (kCount ? own[i] : offsets[i]));
    return sum;
  }

  IMGOPS_INLINE auto SumVectorDown(int64_t column, int bytes = Wide<T>::kBytes) const {
    return SumDown(column, [&](const char* address) {
      Prefetch(address, ahead);
      return Wide<T>::ReadUpTo(address, bytes);
    });
  }
};

template <class T, int kVectors, class Rows>
IMGOPS_INLINE void SumVectors(const Rows& rows, const int64_t* columns, int count, int64_t offset,
                              char* to) {
  constexpr int kBytes = Wide<T>::kBytes;
  typename Wide<T>::Type totals[kVectors] = {};
  for (int c = 0; c < count; ++c) {
    for (int i = 0; i < kVectors; ++i)
      totals[i] += rows.SumVectorDown(columns[c] + offset + i * kBytes);
  }
  for (int i = 0; i < kVectors; ++i) Wide<T>::Write(to + offset + i * kBytes, totals[i]);
}

template <class T, class Rows>
IMGOPS_INLINE void SumRun(const Rows& rows, const int64_t* columns, const Step run, char* to) {
  constexpr int kBytes = Wide<T>::kBytes;
  if (run.length < kBytes) {
    const auto read = [](const char* address) {
      return Widen(*reinterpret_cast<const T*>(address));
    };
    for (int64_t i = 0; i < run.length; i += sizeof(T)) {
      Accumulator<T> total = 0;
      for (int c = 0; c < run.count; ++c) total += rows.SumDown(columns[c] + i, read);
      *reinterpret_cast<T*>(to + i) = Narrow<T>(total);
    }
    return;
  }
  int64_t i = 0;
  for (; i + 4 * kBytes <= run.length; i += 4 * kBytes)
    SumVectors<T, 4>(rows, columns, run.count, i, to);
  // A last vector overlaps the one before.
  for (; i < run.length; i += kBytes) {
    SumVectors<T, 1>(rows, columns, run.count, Min(i, run.length - kBytes), to);
  }
}

template <class T, int kCount>
IMGOPS_INLINE void SumRow(const RowPlan& plan, const SourceRows<T, kCount> rows, char* to) {
  using Type = typename Wide<T>::Type;
  const Steps runs(plan.runs), shuffles(plan.shuffles);
  if (!kHasShuffle || shuffles.first == shuffles.last) {
    for (const Step& run : runs) SumRun<T>(rows, runs.sources + run.first, run, to + run.target);
    return;
  }
  const uint8_t* permutation = plan.permutations.data();
  const int64_t* column = shuffles.sources;
  const int load_bytes = plan.load_bytes;
  int64_t loaded_column = -1;
  Type loaded = {};
  for (const Step step : shuffles) {
    Type total = {};
    for (int i = 0; i < step.count; ++i, ++column, permutation += kVectorBytes) {
      if (*column != loaded_column)
        loaded = rows.SumVectorDown(loaded_column = *column, load_bytes);
      total += (Type)Shuffle(Bytes{}, (Bytes)loaded, Load(permutation));
    }
    Wide<T>::WriteUpTo(to + step.target, total, step.length);
  }
}

template <class T>
void SumRowsOf(const RowBatch& batch) {
  const RowPlan& plan = batch.plan;
  const Steps band(batch.rows);
  const int64_t strip_begin = plan.runs.steps.front().target;
  const int64_t strip_end = plan.runs.steps.back().target + plan.runs.steps.back().length;
  for (const Step& row : RowsOf(batch)) {
    char* const to = batch.target + row.target;
    const int64_t* const sources = band.sources + row.first;
    const Lookahead ahead(batch, band, row);
    const int unrolled = std::is_integral_v<T> ? 0 : row.count;
    if (row.count == 0) {
      Fill(to + strip_begin, Bytes{}, strip_end - strip_begin);
    } else if (row.count == 1 && plan.transpose) {
      TransposeRow(*plan.transpose, batch.source + sources[0], to, ahead);
      const int64_t covered = plan.transpose->columns * plan.transpose->target_pitch;
      Fill(to + covered, Bytes{}, strip_end - covered);
    } else if (unrolled == 1) {
      SumRow<T, 1>(plan, {batch.source, sources, 1, ahead.source}, to);
    } else if (unrolled == 2) {
      SumRow<T, 2>(plan, {batch.source, sources, 2, ahead.source}, to);
    } else if (unrolled == 3) {
      SumRow<T, 3>(plan, {batch.source, sources, 3, ahead.source}, to);
    } else {
      SumRow<T, 0>(plan, {batch.source, sources, row.count, ahead.source}, to);
    }
  }
}

void SumRows(const RowBatch& batch, Scalar scalar) {
  VisitScalar(scalar, [&](auto value) { SumRowsOf<decltype(value)>(batch); });
}
