// Executes a RowPlan that adds. Included once per instruction set.
//
// Every variant adds a pixel's sources in the same order, starting from zero. A lane that a shuffle
// skips adds another zero, which changes no bit.

// The running sums of one vector of T.
template <class T>
struct Sums {
  Vector<T> total = {};
  IMGOPS_INLINE void Add(Bytes values) { total += (Vector<T>)values; }
  IMGOPS_INLINE Bytes Result() const { return (Bytes)total; }
};

template <>
struct Sums<Half> {
  Floats low = {}, high = {};
  IMGOPS_INLINE void Add(Bytes values) {
    low += WidenHalves(reinterpret_cast<const char*>(&values));
    high += WidenHalves(reinterpret_cast<const char*>(&values) + kVectorBytes / 2);
  }
  IMGOPS_INLINE Bytes Result() const {
    char halves[kVectorBytes];
    NarrowHalves(low, halves);
    NarrowHalves(high, halves + kVectorBytes / 2);
    return Load(halves);
  }
};

template <>
struct Sums<BFloat16> {
  using Words = Vector<uint32_t>;
  Floats even = {}, odd = {};
  IMGOPS_INLINE void Add(Bytes values) {
    even += (Floats)((Words)values << 16);
    odd += (Floats)((Words)values & 0xffff0000);
  }
  // A NaN here is quiet and has no low bits, so rounding leaves it a NaN.
  IMGOPS_INLINE static Words Round(Words bits) { return bits + 0x7fff + (bits >> 16 & 1); }
  IMGOPS_INLINE Bytes Result() const {
    return (Bytes)(Round((Words)even) >> 16 | (Round((Words)odd) & 0xffff0000));
  }
};

// The sources of one step in one row: each of the step's, within each of the row's.
struct Sources {
  const char* base;
  const int64_t *rows, *rows_end, *columns, *columns_end;

  Sources(const char* base, const Steps& all_rows, const Step& row, const Steps& steps,
          const Step& step)
      : base(base),
        rows(all_rows.sources + row.first),
        rows_end(rows + row.count),
        columns(steps.sources + step.first),
        columns_end(columns + step.count) {}
};

template <class T, int kVectors>
IMGOPS_INLINE void SumVectors(const Sources& sources, int64_t offset, char* to) {
  Sums<T> sums[kVectors];
  for (const int64_t* row = sources.rows; row != sources.rows_end; ++row) {
    for (const int64_t* column = sources.columns; column != sources.columns_end; ++column) {
      const char* from = sources.base + (*row + *column + offset);
      for (int i = 0; i < kVectors; ++i) sums[i].Add(Load(from + i * kVectorBytes));
    }
  }
  for (int i = 0; i < kVectors; ++i) Store(to + offset + i * kVectorBytes, sums[i].Result());
}

template <class T>
IMGOPS_INLINE void SumRun(const Sources& sources, int64_t bytes, char* to) {
  if (bytes < kVectorBytes) {
    for (int64_t i = 0; i < bytes; i += sizeof(T)) {
      Accumulator<T> sum = 0;
      for (const int64_t* row = sources.rows; row != sources.rows_end; ++row) {
        for (const int64_t* column = sources.columns; column != sources.columns_end; ++column) {
          sum += Widen(*reinterpret_cast<const T*>(sources.base + (*row + *column + i)));
        }
      }
      *reinterpret_cast<T*>(to + i) = Narrow<T>(sum);
    }
    return;
  }
  int64_t i = 0;
  for (; i + 4 * kVectorBytes <= bytes; i += 4 * kVectorBytes) SumVectors<T, 4>(sources, i, to);
  for (; i < bytes; i += kVectorBytes) SumVectors<T, 1>(sources, Min(i, bytes - kVectorBytes), to);
}

template <class T>
IMGOPS_INLINE Bytes SumShuffles(const Sources& sources, const uint8_t* permutations,
                                int load_bytes) {
  Sums<T> sums;
  for (const int64_t* row = sources.rows; row != sources.rows_end; ++row) {
    const uint8_t* permutation = permutations;
    for (const int64_t* column = sources.columns; column != sources.columns_end; ++column) {
      sums.Add(Shuffle(Bytes{}, LoadUpTo(sources.base + (*row + *column), load_bytes),
                       Load(permutation)));
      permutation += kVectorBytes;
    }
  }
  return sums.Result();
}

template <class T>
void SumRowsOf(const RowBatch& batch) {
  const Steps rows = RowsOf(batch), runs(batch.plan.runs), shuffles(batch.plan.shuffles);
  const uint8_t* const permutations = batch.plan.permutations.data();
  const int load_bytes = batch.plan.load_bytes;
  const char* const from = batch.source;
  for (const Step& row : rows) {
    char* const to = batch.target + row.target;
    if (kHasShuffle && shuffles.first != shuffles.last) {
      for (const Step& step : shuffles) {
        const Bytes sums = SumShuffles<T>({from, rows, row, shuffles, step},
                                          permutations + step.first * kVectorBytes, load_bytes);
        StoreUpTo(to + step.target, sums, step.length);
      }
    } else {
      for (const Step& run : runs) {
        SumRun<T>({from, rows, row, runs, run}, run.length, to + run.target);
      }
    }
  }
}

void SumRows(const RowBatch& batch, Scalar scalar) {
  VisitScalar(scalar, [&](auto value) { SumRowsOf<decltype(value)>(batch); });
}

// Blends kCount adjacent values of one run.
template <class T, int kCount>
IMGOPS_INLINE void BlendValues(const RowBatch& batch, const Step& row, const Step& run,
                               Blending blending, int64_t offset) {
  using Wide = Accumulator<T>;
  const StepList &rows = batch.rows, &runs = batch.plan.runs;
  const Wide* const weights = static_cast<const Wide*>(blending.weights);
  Wide sums[kCount] = {}, total_weight = 0;
  for (int r = row.first; r < row.first + row.count; ++r) {
    for (int c = run.first; c < run.first + run.count; ++c) {
      const Wide weight = weights ? weights[rows.taps[r] + runs.taps[c]] : 1;
      const char* from = batch.source + (rows.sources[r] + runs.sources[c] + offset);
      for (int i = 0; i < kCount; ++i) sums[i] += weight * Widen(reinterpret_cast<const T*>(from)[i]);
      total_weight += weight;
    }
  }
  if (blending.mean) {
    for (Wide& sum : sums) sum = total_weight == 0 ? 0 : sum / total_weight;
  }
  T* const to = reinterpret_cast<T*>(batch.target + (row.target + run.target + offset));
  for (int i = 0; i < kCount; ++i) to[i] = Narrow<T>(sums[i]);
}

// In pieces of the largest count that fits; the last piece may overlap the one before.
template <class T, int kCount, int... kSmallerCounts>
IMGOPS_INLINE void BlendRun(const RowBatch& batch, const Step& row, const Step& run,
                            Blending blending) {
  constexpr int64_t kBytes = kCount * sizeof(T);
  if constexpr (sizeof...(kSmallerCounts) > 0) {
    if (run.length < kBytes) return BlendRun<T, kSmallerCounts...>(batch, row, run, blending);
  }
  for (int64_t i = 0; i < run.length; i += kBytes) {
    BlendValues<T, kCount>(batch, row, run, blending, Min(i, run.length - kBytes));
  }
}

template <class T>
void BlendRowsOf(const RowBatch& batch, Blending blending) {
  for (const Step& row : RowsOf(batch)) {
    for (const Step& run : batch.plan.runs.steps) BlendRun<T, 32, 3, 1>(batch, row, run, blending);
  }
}

void BlendRows(const RowBatch& batch, Scalar scalar, Blending blending) {
  VisitFloat(scalar, [&](auto value) { BlendRowsOf<decltype(value)>(batch, blending); });
}
