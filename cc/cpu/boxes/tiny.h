// Boxes of a few values each. Vectors run along a block of boxes, so nothing branches on a place.
#pragma once

#include "cc/cpu/boxes/rows.h"

IMGOPS_ISA_BEGIN

template <class T>
class TinyBoxes {
  using Real = Accumulator<T>;

 public:
  static constexpr int kBlock = 32;
  // In place of an image's number, for the one that a corner names.
  static constexpr uint32_t kNamed = -1;

  // `pitches` are those of the image, or of its sums.
  TinyBoxes(const BoxPlan& plan, Pitches pitches)
      : plan_(plan), pitches_(pitches), right_(map_.channels), down_(map_.size[2] * right_) {
    for (int j = 0, k = 0; j < map_.planes * points_; ++j) {
      const int row = j / down_, z = row / map_.size[1] % map_.size[0], y = row % map_.size[1];
      at_[j] = {z, y, j % down_ / right_};
      offsets_[j] = j / points_ * pitches.of[0] + z * pitches.of[1] + y * pitches.of[2] + j % down_;
      if (y < map_.size[1] - plan.rim() && j % down_ < plan.row_values()) point_of_value_[k++] = j;
    }
  }

  // Each of the others works on the block that was placed last.
  template <class Numbers, class Images>
  IMGOPS_INLINE void Place(int count, const Numbers& number_of, const Images& image_of,
                           const Box& within) {
    count_ = count;
    for (int i = 0; i < count; ++i) numbers_[i] = number_of(i), first_[i] = image_of(i);
    plan_.glimpse ? PlaceGlimpses(*plan_.glimpse) : PlaceCrops();
    for (int i = 0; i < kBlock; ++i) first_[i] *= map_.planes * pitches_.of[0];
    for (int d = 0; d < kCropAxes; ++d) {
      const uint32_t pitch = d < 2 ? pitches_.of[d + 1] : right_, low = within.low[d];
      for (int i = 0; i < kBlock; ++i) first_[i] += (starts_[d][i] -= low) * pitch;
      extents_[d] = within.high[d] - low;
    }
  }

  // `fill` holds both parts of a complex number.
  void Cut(const T* images, const T* fill, T* boxes) {
    const int values = plan_.rows() * plan_.row_values();
    T* const to = boxes + numbers_[0] * values;
    Gather(images, fill);
    if constexpr (!std::is_integral_v<T>) {
      if (plan_.rim()) WidenWindows(), Weigh(0, 0);
      for (int k = 0; k < values && plan_.rim(); ++k) {
        Blend(point_of_value_[k], terms_[0]);
        NarrowValues(stored_[k], terms_[0], kBlock);
      }
    }
    for (int k = 0; k < values; ++k) {
#pragma GCC unroll 4
      for (int i = 0, count = count_; i < count; ++i)
        Store(to + i * values + k, Load<WordOf<T>>(stored_[k] + i));
    }
  }

  void OffsetsGrad(const T* images, const T* glimpses, float* offsets_grad) {
    const int values = plan_.rows() * plan_.row_values();
    const T zeros[2] = {};
    Gather(images, zeros), WidenWindows();
    for (int k = 0; k < values; ++k) ReadAcross(glimpses + k, values, terms_[k]);
    for (int axis = 0; axis < 2; ++axis) {
      double sums[kBlock];
      Weigh(!axis, axis);
      for (int k = 0; k < values; ++k) {
        Real slopes[kBlock];
        Blend(point_of_value_[k], slopes);
        for (int i = 0; i < kBlock && k == 0; ++i) sums[i] = 0.0 + terms_[k][i] * slopes[i];
        for (int i = 0; i < kBlock && k > 0; ++i) sums[i] += terms_[k][i] * slopes[i];
      }
      for (int i = 0; i < count_; ++i) offsets_grad[2 * numbers_[i] + axis] = sums[i];
    }
  }

  // Adds so many planes, of which `boxes` and `sums` hold the first, one box after another.
  void Add(const T* boxes, int planes, Real* sums) {
    const int values = plan_.rows() * plan_.row_values(), points = planes * points_;
    // A glimpse's values get a border of zeros in front, which is also behind the row before.
    for (int k = 0; k < values / map_.planes * planes; ++k) {
      ReadAcross(boxes + k, values,
                 plan_.rim() ? windows_[point_of_value_[k] + down_ + right_] : terms_[k]);
    }
    if (plan_.rim()) Weigh(0, 0, /*flipped=*/true);
    int32_t places[kMaxPoints][kBlock];
    for (int j = 0; j < points; ++j) {
      if (plan_.rim()) Blend(j, terms_[j]);
      Locate(j, places[j]);
    }
    // What lies outside is added to a spare value.
    const uintptr_t distance =
        reinterpret_cast<uintptr_t>(sums) - reinterpret_cast<uintptr_t>(spare_);
    for (int i = 0, count = count_; i < count; ++i) {
      for (int j = 0; j < points; ++j) {
        const int64_t place = places[j][i];
        const uintptr_t own = (distance + (place - j) * sizeof(Real)) & ~(place >> 63);
        *reinterpret_cast<Real*>(reinterpret_cast<uintptr_t>(spare_ + j) + own) += terms_[j][i];
      }
    }
  }

 private:
  IMGOPS_INLINE void PlaceCrops() {
    const int width = map_.rank + (map_.per_image == 0);
    for (int d = kCropAxes - map_.rank; d < kCropAxes; ++d) {
      const int64_t* const starts = plan_.corners + width + d - kCropAxes;
      const int64_t low = -map_.size[d], high = map_.in[d];
      for (int i = 0, count = count_; i < count; ++i)
        starts_[d][i] = Clamp(starts[numbers_[i] * width], low, high);
    }
    for (int i = 0; i < count_ && first_[i] == kNamed; ++i) {
      const Position at = AtCorners{plan_.corners}.In(0, map_, numbers_[i]);
      first_[i] = at.image, starts_[2][i] = at.start[2];
    }
  }

  IMGOPS_INLINE void PlaceGlimpses(const GlimpseMap glimpse) {
    for (int axis = 0; axis < 2; ++axis) {
      float* const offsets = fractions_[axis];
      for (int i = 0, count = count_; i < count; ++i)
        offsets[i] = plan_.offsets[2 * numbers_[i] + axis];
      const GlimpseAxis along = axis ? glimpse.x : glimpse.y;
      for (int i = 0; i < kBlock; ++i) {
        const auto [start, fraction, scale] = imgops::Place<int32_t>(glimpse, along, offsets[i]);
        starts_[1 + axis][i] = start, fractions_[axis][i] = fraction, scales_[axis][i] = scale;
      }
    }
  }

  // Where point j of each box lies, or -1 outside.
  IMGOPS_INLINE void Locate(int j, int32_t* __restrict places) const {
    const auto [z, y, x] = at_[j];
    for (int i = 0; i < kBlock; ++i) {
      const bool inside = (starts_[0][i] + z < extents_[0]) & (starts_[1][i] + y < extents_[1]) &
                          (starts_[2][i] + x < extents_[2]);
      places[i] = (first_[i] + offsets_[j]) | -uint32_t{!inside};
    }
  }

  IMGOPS_INLINE void Gather(const T* images, const T* fill) {
    using Word = WordOf<T>;
    const Noise noise = plan_.seed ? plan_.glimpse->noise : Noise::kZero;
    for (int j = 0, count = count_; j < map_.planes * points_; ++j) {
      int32_t places[kBlock], inside[kBlock];
      Word words[kBlock];
      Locate(j, places);
      for (int i = 0; i < kBlock; ++i) inside[i] = i < count ? Max(places[i], 0) : 0;
#pragma GCC unroll 8
      for (int i = 0; i < kBlock; ++i) words[i] = Load<Word>(images + inside[i]);
      const Word outside = Load<Word>(fill + j % 2);
      for (int i = 0; i < kBlock; ++i) words[i] = places[i] < 0 ? outside : words[i];
      memcpy(stored_[j], words, sizeof words);
      for (int i = 0; i < count && noise != Noise::kZero; ++i) {
        if (places[i] >= 0) continue;
        const uint64_t key = NoiseKey(plan_.seed, numbers_[i] * map_.planes + j / points_);
        stored_[j][i] = DrawNoise<T>(noise, key, NoisePosition(at_[j][1], j % down_));
      }
    }
  }

  IMGOPS_INLINE void WidenWindows() {
    for (int j = 0; j < map_.planes * points_; ++j) WidenValues(windows_[j], stored_[j], kBlock);
  }

  IMGOPS_INLINE void ReadAcross(const T* first, int64_t box_values, Real* to) {
#pragma GCC unroll 4
    for (int i = 0, count = count_; i < count; ++i)
      Store(stored_[0] + i, Load<WordOf<T>>(first + numbers_[i] * box_values));
    WidenValues(to, stored_[0], kBlock);
  }

  IMGOPS_INLINE void Weigh(int by_y, int by_x, bool flipped = false) {
    const GlimpseMap glimpse = *plan_.glimpse;
    for (int i = 0; i < kBlock; ++i) {
      const Placement<int> y{0, fractions_[0][i], scales_[0][i]},
          x{0, fractions_[1][i], scales_[1][i]};
      const Neighbours<Real> own = BilinearWeights<Real>(glimpse, y, x, by_y, by_x);
      const auto [a, b, c, d] = flipped ? own.Flipped() : own;
      weights_[0][i] = a, weights_[1][i] = b, weights_[2][i] = c, weights_[3][i] = d;
    }
  }

  IMGOPS_INLINE void Blend(int j, Real* __restrict to) const {
    const Real *a = windows_[j], *b = windows_[j + right_], *c = windows_[j + down_],
               *d = windows_[j + down_ + right_];
    for (int i = 0; i < kBlock; ++i) {
      const Neighbours<Real> weights{weights_[0][i], weights_[1][i], weights_[2][i],
                                     weights_[3][i]};
      const Real values[] = {a[i], b[i], c[i], d[i]};
      to[i] = weights.Blend(values[0], values[1], values[2], values[3]);
    }
  }

  const BoxPlan plan_;
  const CropMap& map_ = plan_.map;
  const Pitches pitches_;
  const int right_, down_, points_ = map_.crop_pixels() * map_.channels;  // of one plane
  std::array<int, kCropAxes> at_[kMaxPoints];
  uint32_t offsets_[kMaxPoints];
  int point_of_value_[kMaxPoints];

  // Of the block. Unsigned numbers wrap for a box that lies outside.
  int count_ = 0;
  int64_t numbers_[kBlock];
  uint32_t first_[kBlock] = {}, starts_[kCropAxes][kBlock] = {}, extents_[kCropAxes];
  float fractions_[2][kBlock] = {}, scales_[2][kBlock];
  T stored_[kMaxPoints][kBlock] = {};
  Real weights_[4][kBlock], windows_[2 * kMaxPoints][kBlock] = {}, terms_[kMaxPoints][kBlock] = {};
  Real spare_[kMaxPoints] = {};
};

IMGOPS_ISA_END
