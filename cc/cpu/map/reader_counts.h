// How many windows read each scalar of an image, or 1 for none. A mean divides by that.
#pragma once

#include <vector>

#include "cc/core/index_map.h"

namespace imgops::cpu {

class ReaderCounts {
 public:
  ReaderCounts(const IndexMap& map, int64_t pixel_values) : row_(pixel_values, 1) {
    constexpr size_t kShortRow = 256;
    for (auto axis = map.axes.rbegin(); axis != map.axes.rend(); ++axis) {
      std::vector<float> counts = AlongAxis(*axis);
      if (row_.size() >= kShortRow) {
        outer_.push_back(std::move(counts));
        continue;
      }
      if (row_.size() == 1 && row_[0] == 1) row_.swap(counts);
      const size_t size = row_.size();
      row_.resize(size * counts.size());
      for (size_t x = counts.size(); x-- > 0;) {
        for (size_t i = 0; i < size; ++i) row_[x * size + i] = row_[i] * counts[x];
      }
    }
  }

  // The image is rows like this one, each times its own factor.
  const std::vector<float>& row() const { return row_; }
  double Factor(int64_t row) const {
    double factor = 1;
    for (const auto& counts : outer_) factor *= counts[row % counts.size()], row /= counts.size();
    return factor;
  }

 private:
  // Marks where each window's taps begin and end, and adds the marks up a dilation apart.
  static std::vector<float> AlongAxis(const Axis& a) {
    std::vector<int32_t> counts(a.in);
    for (int64_t o = 0, start = -a.before; o < a.out && start < a.in; ++o, start += a.stride) {
      const int64_t end = start + a.taps * a.dilation;
      const int64_t first = start >= 0 ? start : start + CeilDiv(-start, a.dilation) * a.dilation;
      if (first < Min<int64_t>(end, a.in)) ++counts[first];
      if (first < end && end < a.in) --counts[end];
    }
    for (int64_t x = a.dilation; x < a.in; ++x) counts[x] += counts[x - a.dilation];
    for (int32_t& count : counts) count = Max(count, 1);
    return {counts.begin(), counts.end()};
  }

  std::vector<float> row_;
  std::vector<std::vector<float>> outer_;  // innermost first
};

}  // namespace imgops::cpu
