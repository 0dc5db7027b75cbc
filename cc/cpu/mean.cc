#include "cc/cpu/mean.h"

#include <utility>

namespace imgops::cpu {
namespace {

constexpr int64_t kMinValuesPerColumn = 16;
constexpr int64_t kStripPixels = 2048;

int64_t Rows(const IndexMap& map) { return map.planes * (map.image_pixels() / map.axes.back().in); }

// Along all axes but the last.
int64_t ReadersOfRow(const IndexMap& map, int64_t row) {
  int64_t readers = 1;
  for (auto axis = map.axes.rbegin() + 1; axis != map.axes.rend(); ++axis) {
    readers *= axis->ReadersOf(axis->in.Remainder(row)).count;
    row = axis->in.Quotient(row);
  }
  return readers;
}

template <class T>
void DivideRow(T* values, const T* counts, T row_count, int64_t pixels, int64_t channels) {
  if (channels == 1) {
    for (int64_t i = 0; i < pixels; ++i) values[i] /= counts[i] * row_count;
    return;
  }
  for (int64_t i = 0; i < pixels; ++i, values += channels) {
    const T count = counts[i] * row_count;
    for (int64_t c = 0; c < channels; ++c) values[c] /= count;
  }
}

// Work items are rows, ordered by strip, so a thread rarely counts a strip's readers again.
template <class T>
void Divide(const ThreadPool& pool, const IndexMap& map, int64_t channels, T* image) {
  const Axis& x = map.axes.back();
  const int64_t width = x.in, rows = Rows(map);
  const int64_t traffic = 2 * rows * width * channels * sizeof(T);
  RunWorkers(pool, CeilDiv(width, kStripPixels) * rows, traffic, [&](WorkQueue& queue) {
    T counts[kStripPixels];
    int64_t counted = -1;
    for (int64_t item, end; queue.Take(&item, &end);) {
      for (; item < end; ++item) {
        const int64_t first = item / rows * kStripPixels, row = item % rows;
        const int64_t pixels = Min(kStripPixels, width - first);
        if (std::exchange(counted, first) != first) {
          for (int64_t i = 0; i < pixels; ++i)
            counts[i] = Max<int64_t>(x.ReadersOf(first + i).count, 1);
        }
        DivideRow<T>(image + (row * width + first) * channels, counts,
                     Max<int64_t>(ReadersOfRow(map, row), 1), pixels, channels);
      }
    }
  });
}

}  // namespace

bool CanDivideSums(const IndexMap& map, Element element) {
  return element.scalar_bytes() >= 4 && Rows(map) * map.channels >= kMinValuesPerColumn;
}

void DivideByReaders(const ThreadPool& pool, const IndexMap& map, Element element, void* image) {
  const int64_t channels = map.channels * element.parts;
  if (element.scalar == Scalar::kFloat) Divide(pool, map, channels, static_cast<float*>(image));
  if (element.scalar == Scalar::kDouble) Divide(pool, map, channels, static_cast<double*>(image));
}

}  // namespace imgops::cpu
