// Executes a RowPlan that moves bytes. Included once per instruction set.

// From here on the C library's copy, which can use the processor's string instructions, is faster.
constexpr int64_t kLibraryCopyBytes = 2048;

IMGOPS_INLINE void Copy(char* to, const char* from, int64_t bytes) {
  if (bytes < kVectorBytes) return CopyPart(to, from, bytes);
  if (bytes >= kLibraryCopyBytes) return void(memcpy(to, from, bytes));
  const int64_t last = bytes - kVectorBytes;
  for (int64_t i = 0; i < last; i += kVectorBytes) Store(to + i, Load(from + i));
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

void MoveRows(const RowBatch& batch, const char* fill_pattern) {
  const Bytes fill = Load(fill_pattern);
  const Steps rows = RowsOf(batch), runs(batch.plan.runs), shuffles(batch.plan.shuffles);
  const bool shuffled = kHasShuffle && shuffles.first != shuffles.last;
  const uint8_t* const permutations = batch.plan.permutations.data();
  const int load_bytes = batch.plan.load_bytes;
  for (const Step& row : rows) {
    char* const to = batch.target + row.target;
    if (row.count == 0) {
      for (const Step& step : shuffled ? shuffles : runs) Fill(to + step.target, fill, step.length);
      continue;
    }
    const char* const from = batch.source + rows.sources[row.first];
    if (shuffled) {
      for (const Step& step : shuffles) {
        Bytes value = fill;
        for (int64_t i = step.first; i < step.first + step.count; ++i) {
          value = Shuffle(value, LoadUpTo(from + shuffles.sources[i], load_bytes),
                          Load(permutations + i * kVectorBytes));
        }
        StoreUpTo(to + step.target, value, step.length);
      }
    } else {
      for (const Step& run : runs) {
        if (run.count == 0) {
          Fill(to + run.target, fill, run.length);
        } else {
          Copy(to + run.target, from + runs.sources[run.first], run.length);
        }
      }
    }
  }
}
