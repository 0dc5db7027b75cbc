// Executes a RowPlan that moves bytes. Included once per instruction set.

// How far ahead to prefetch within a long row.
constexpr int64_t kPrefetchBytes = 2048;

// The address need not be valid.
IMGOPS_INLINE void Prefetch(const char* address, int64_t offset) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + offset));
}

// Prefetches the source `ahead` bytes further on.
IMGOPS_INLINE void Copy(char* to, const char* from, int64_t bytes, int64_t ahead = kPrefetchBytes) {
  if (bytes < kVectorBytes) return CopyPart(to, from, bytes);
  const int64_t last = bytes - kVectorBytes;
  for (int64_t i = 0; i < last; i += kVectorBytes) {
    Store(to + i, Load(from + i));
    Prefetch(from + i, ahead);
    Prefetch(to + i, kPrefetchBytes);
  }
  Store(to + last, Load(from + last));
}

IMGOPS_INLINE void Fill(char* to, Bytes pattern, int64_t bytes) {
  if (bytes < kVectorBytes) return StorePart(to, pattern, bytes);
  const int64_t last = bytes - kVectorBytes;
  for (int64_t i = 0; i < last; i += kVectorBytes) Store(to + i, pattern);
  Store(to + last, pattern);
}

IMGOPS_INLINE Bytes LoadUpTo(const char* address, int64_t bytes) {
  return bytes == kVectorBytes ? Load(address) : LoadPart(address, bytes);
}

IMGOPS_INLINE void StoreUpTo(char* address, Bytes value, int64_t bytes) {
  bytes == kVectorBytes ? Store(address, value) : StorePart(address, value, bytes);
}

// Plain pointers, which a store through `char*` cannot be thought to change.
struct Steps {
  const Step *first, *last;
  const int64_t* sources;

  explicit Steps(const StepList& list)
      : first(list.steps.data()), last(first + list.steps.size()), sources(list.sources.data()) {}
  const Step* begin() const { return first; }
  const Step* end() const { return last; }
};

Steps RowsOf(const RowBatch& batch) {
  Steps rows(batch.rows);
  rows.last = rows.first + batch.end;
  rows.first += batch.begin;
  return rows;
}

// How far a later row lies from this one. Its addresses are prefetched, because the processor
// cannot follow one stream per kernel tap, nor rows that are skipped.
struct Lookahead {
  int64_t source = 0, target = 0;

  IMGOPS_INLINE Lookahead(const RowBatch& batch, const Steps& band, const Step& row) {
    if (batch.plan.lookahead_rows == 0) {
      source = target = kPrefetchBytes;
      return;
    }
    const Step* later = &row + Min<int64_t>(batch.plan.lookahead_rows, band.last - band.first);
    if (later >= band.last) {
      later -= band.last - band.first;
      source = batch.source_plane_bytes;
      target = batch.target_plane_bytes;
    }
    target += later->target - row.target;
    if (row.count && later->count) source += band.sources[later->first] - band.sources[row.first];
  }
};

#ifdef __clang__
#define IMGOPS_PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define IMGOPS_PICK(a, b, ...) __builtin_shuffle(a, b, Line{__VA_ARGS__})
#endif

template <class Value>
IMGOPS_INLINE void TransposeRowOf(const Transpose shape, const char* from, char* to) {
  typedef Value Line __attribute__((vector_size(kTransposeTile * sizeof(Value))));
  for (int64_t r = 0; r < shape.rows; r += kTransposeTile) {
    for (int64_t c = 0; c < shape.columns; c += kTransposeTile) {
      // A last tile overlaps the one before.
      const int64_t row = Min(r, shape.rows - kTransposeTile);
      const int64_t column = Min(c, shape.columns - kTransposeTile);
      const char* const source = from + row * shape.source_pitch + column * sizeof(Value);
      char* const target = to + column * shape.target_pitch + row * sizeof(Value);
      Line in[4];
      for (int i = 0; i < 4; ++i) memcpy(&in[i], source + i * shape.source_pitch, sizeof(Line));
      const Line low01 = IMGOPS_PICK(in[0], in[1], 0, 4, 1, 5);
      const Line low23 = IMGOPS_PICK(in[2], in[3], 0, 4, 1, 5);
      const Line high01 = IMGOPS_PICK(in[0], in[1], 2, 6, 3, 7);
      const Line high23 = IMGOPS_PICK(in[2], in[3], 2, 6, 3, 7);
      const Line out[4] = {
          IMGOPS_PICK(low01, low23, 0, 1, 4, 5), IMGOPS_PICK(low01, low23, 2, 3, 6, 7),
          IMGOPS_PICK(high01, high23, 0, 1, 4, 5), IMGOPS_PICK(high01, high23, 2, 3, 6, 7)};
      for (int i = 0; i < 4; ++i) memcpy(target + i * shape.target_pitch, &out[i], sizeof(Line));
    }
  }
}

IMGOPS_INLINE void PrefetchMatrix(const char* matrix, int64_t rows, int64_t pitch,
                                  int64_t row_bytes, int64_t ahead) {
  for (int64_t row = 0; row < rows; ++row) {
    // The line before is the end of an earlier row's.
    for (int64_t i = row_bytes - 1; i >= 0; i -= 64) Prefetch(matrix + row * pitch + i, ahead);
  }
}

IMGOPS_OUTLINE void TransposeRow(const Transpose& shape, const char* from, char* to,
                                 Lookahead ahead) {
  PrefetchMatrix(from, shape.rows, shape.source_pitch, shape.columns * shape.value_bytes,
                 ahead.source);
  PrefetchMatrix(to, shape.columns, shape.target_pitch, shape.rows * shape.value_bytes,
                 ahead.target);
  if (shape.value_bytes == 1) TransposeRowOf<uint8_t>(shape, from, to);
  if (shape.value_bytes == 2) TransposeRowOf<uint16_t>(shape, from, to);
  if (shape.value_bytes == 4) TransposeRowOf<uint32_t>(shape, from, to);
}

void MoveRows(const RowBatch& batch, const char* fill_pattern) {
  const Bytes fill = Load(fill_pattern);
  const Steps band(batch.rows), runs(batch.plan.runs), shuffles(batch.plan.shuffles);
  const bool shuffled = kHasShuffle && shuffles.first != shuffles.last;
  const int load_bytes = batch.plan.load_bytes;
  for (const Step& row : RowsOf(batch)) {
    char* const to = batch.target + row.target;
    if (row.count == 0) {
      for (const Step& step : shuffled ? shuffles : runs) Fill(to + step.target, fill, step.length);
      continue;
    }
    const char* const from = batch.source + band.sources[row.first];
    const Lookahead ahead(batch, band, row);
    if (batch.plan.transpose) {
      TransposeRow(*batch.plan.transpose, from, to, ahead);
    } else if (shuffled) {
      const uint8_t* permutation = batch.plan.permutations.data();
      const int64_t* source = shuffles.sources;
      for (const Step step : shuffles) {
        Bytes value = fill;
        for (int i = 0; i < step.count; ++i, ++source, permutation += kVectorBytes) {
          value = Shuffle(value, LoadUpTo(from + *source, load_bytes), Load(permutation));
          Prefetch(from + *source, ahead.source);
        }
        StoreUpTo(to + step.target, value, step.length);
        Prefetch(to + step.target, ahead.target);
      }
    } else {
      for (const Step run : runs) {
        if (run.count == 0) {
          Fill(to + run.target, fill, run.length);
        } else {
          Copy(to + run.target, from + runs.sources[run.first], run.length);
        }
      }
    }
  }
}
