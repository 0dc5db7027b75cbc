// The gradient of crops and glimpses by the image: each band is the sum of the boxes that reach it.
#pragma once

#include <vector>

#include "cc/cpu/boxes/bilinear.h"
#include "cc/cpu/boxes/loops.h"
#include "cc/cpu/boxes/points.h"
#include "cc/cpu/memory.h"

IMGOPS_ISA_BEGIN

// Calls `visit(band, planes, values)` with up to `group` planes at once.
template <class T, class Visitor>
IMGOPS_INLINE void ForEachBand(const BandCall& call, WorkQueue& queue, int64_t group, const Visitor& visit) {
  const CropMap& map = call.plan.map;
  for (Span items; queue.Take(&items);) {
    for (int64_t number = items.begin / map.planes; number * map.planes < items.end; ++number) {
      const Band band = call.bands[number];
      const Span planes = Span{0, map.planes}.Inside(number * map.planes - items.begin, items.size());
      for (int64_t plane = planes.begin; plane < planes.end; plane += group) {
        const int64_t pixel = (band.image * map.planes + plane) * map.image_pixels() + band.first_pixel;
        visit(band, Span{plane, Min(plane + group, planes.end)}, static_cast<T*>(call.images) + pixel * map.channels);
      }
    }
  }
}

template <class T>
class BandSums {
  using Real = Accumulator<T>;
  static constexpr bool kWidens = !std::is_same_v<T, Real>;
  // The sums of a group of planes stay in the second cache.
  static constexpr int64_t kGroupValues = 64 << 10, kBatch = 64;

 public:
  explicit BandSums(const BandCall& call)
      : call_(call),
        plan_(call.plan),
        by_points_(plan_.ByPoints()),
        band_values_(call.bands.most_pixels() * map_.channels),
        group_(Clamp<int64_t>(kGroupValues / band_values_, 1, by_points_ ? plan_.FirstPiece().count[0] : map_.planes)),
        in_sums_(InSums()),
        points_(by_points_, map_.size, group_, map_.channels, in_sums_),
        bordered_(Bordered(), by_points_ && plan_.rim(), FillPattern(nullptr, {plan_.scalar}).bytes),
        wide_(kWidens * group_ * band_values_) {}

  void Run(WorkQueue& queue) {
    ForEachBand<T>(call_, queue, group_, [&](const Band& band, Span planes, T* image) {
      const bool widens = kWidens && band.boxes.size() > 0;
      Real* const sums = widens ? wide_.data() : reinterpret_cast<Real*>(image);
      // The planes of a small image are adjacent.
      const int64_t parts = band.pixels == map_.image_pixels() ? 1 : planes.size();
      const int64_t values = band.pixels * map_.channels * planes.size() / parts;
      for (int64_t i = 0; i < parts; ++i) {
        widens ? memset(sums + i * band_values_, 0, values * sizeof(Real))
               : memset(static_cast<void*>(image + i * plan_.plane_values()), 0, values * sizeof(T));
      }
      AddBoxes(band, planes, sums);
      if constexpr (kWidens) {
        for (int64_t i = 0; i < parts && widens; ++i)
          NarrowValues(image + i * plan_.plane_values(), sums + i * band_values_, values);
      }
    });
  }

 private:
  Pitches InSums() const {
    Pitches pitches = Pitches::Dense(map_.in, map_.channels);
    if (kWidens) pitches.of[0] = band_values_;
    return pitches;
  }

  // A glimpse's gradient as an image, from which a box with a border of zeros is cut.
  CropMap Bordered() const {
    CropMap map = map_;
    for (int d = 0; d < kCropAxes; ++d) map.in[d] = map_.size[d] - (d > 0) * plan_.rim();
    return map;
  }

  IMGOPS_INLINE void AddBoxes(const Band& band, Span planes, Real* sums) {
    const int64_t plane_values = plan_.rows() / map_.planes * plan_.row_values();
    const int64_t window = planes.size() * map_.crop_pixels() * map_.channels;
    const int64_t most = plan_.rim() && by_points_ ? Clamp<int64_t>(kPieceValues / window, 1, kBatch) : kBatch;
    for (int64_t first = band.boxes.begin; first < band.boxes.end; first += most) {
      const int64_t count = Min(most, band.boxes.end - first);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t number = call_.bands.NumberOfBox(first + i);
        plan_.Place(number, band.image, boxes_ + i);
        values_[i] = static_cast<const T*>(call_.boxes) + (number * map_.planes + planes.begin) * plane_values;
        __builtin_prefetch(values_[i]);
      }
      if (plan_.rim() && by_points_) SpreadWhole(count, planes.size(), window);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t* const start = boxes_[i].position.start;
        if (!plan_.rim()) {
          Add(values_[i], start, planes.size(), band, sums);
        } else if (by_points_) {
          Add(spread_.data() + i * window, start, planes.size(), band, sums);
        } else {
          SpreadAndAdd(boxes_[i], values_[i], planes.size(), band, sums);
        }
      }
    }
  }

  template <class Value>
  IMGOPS_INLINE void Add(const Value* values, const int64_t* start, int64_t planes, const Band& band, Real* sums) {
    if (by_points_) {
      points_.ForEach(sums, start, planes, band.box, spare_, [=](Real& sum, int64_t i) { sum += ReadValue(values + i); });
    } else {
      AddByRows(values, start, map_.size, Pitches::Dense(map_.size, map_.channels), planes, band, sums);
    }
  }

  template <class Value>
  IMGOPS_OUTLINE void AddByRows(const Value* values, const int64_t* start, const int64_t* size,
                                Pitches pitches, int64_t planes, const Band& band, Real* sums) const {
    Overlap overlap(start, size, planes, map_.channels, band.box, in_sums_, pitches);
    if (overlap.values() > 0) AddRows(overlap, values, sums);
  }

  // What the pixels under a glimpse get, from `count` values of `cut_` with rows of `pitch`.
  IMGOPS_INLINE void Spread(const PlacedBox& box, int64_t first, int64_t count, int64_t pitch) {
    const Blender<T> blend(WeightsOf<T>(plan_, box).Flipped(), map_.channels, pitch);
    const T* const from = cut_.data();
    Real* const to = spread_.data();
    for (int64_t i = first; i < first + count; i += Wide<T>::kLanes) Store(to + i, blend(from + i));
  }

  void MakeRoom(int64_t values, int64_t pitch) {
    const size_t room = values + 2 * pitch + Wide<T>::kLanes;
    if (cut_.size() < room) cut_.resize(room), spread_.resize(room);
  }

  // The border in front of each row and each plane is also the one behind the last.
  IMGOPS_INLINE void SpreadWhole(int64_t count, int64_t planes, int64_t window) {
    constexpr int64_t kBorder[] = {0, -1, -1};
    const int64_t pitch = map_.size[2] * map_.channels;
    MakeRoom(count * window, pitch);
    for (int64_t i = 0; i < count; ++i) bordered_.Cut(values_[i], kBorder, map_.size, planes, 0, cut_.data() + i * window);
    std::fill_n(cut_.data() + count * window, 2 * pitch, T{});
    for (int64_t i = 0; i < count; ++i) Spread(boxes_[i], i * window, window, pitch);
  }

  IMGOPS_OUTLINE void SpreadAndAdd(const PlacedBox& box, const T* values, int64_t planes, const Band& band, Real* sums) {
    const Span rows = Span{0, map_.size[1]}.Inside(box.y.start - band.box.low[1], band.box.high[1] - band.box.low[1]);
    const Span columns = Span{0, map_.size[2]}.Inside(box.x.start - band.box.low[2], band.box.high[2] - band.box.low[2]);
    if (rows.size() == 0 || columns.size() == 0) return;
    const int64_t from[] = {0, rows.begin - 1, columns.begin - 1};
    const int64_t cut[] = {1, rows.size() + 1, columns.size() + 1}, size[] = {1, rows.size(), columns.size()};
    const int64_t start[] = {0, box.y.start + rows.begin, box.x.start + columns.begin};
    const Pitches pitches = Pitches::Dense(cut, map_.channels);
    const int64_t step = Clamp<int64_t>(kPieceValues / pitches.of[0], 1, planes);
    const int64_t plane_values = (map_.size[1] - 1) * plan_.row_values();
    MakeRoom(step * pitches.of[0], pitches.of[2]);
    for (int64_t plane = 0; plane < planes; plane += step) {
      const int64_t count = Min(step, planes - plane);
      bordered_.Cut(values + plane * plane_values, from, cut, count, kPrefetchBytes, cut_.data());
      Spread(box, 0, count * pitches.of[0] - pitches.of[2], pitches.of[2]);
      AddByRows(spread_.data(), start, size, pitches, count, band, sums + plane * in_sums_.of[0]);
    }
  }

  const BandCall& call_;
  const BoxPlan plan_;
  const CropMap& map_ = plan_.map;
  const bool by_points_;
  const int64_t band_values_, group_;
  const Pitches in_sums_;
  const Points points_;
  const Cutter<WordOf<T>> bordered_;
  std::vector<Real> wide_, spread_;
  std::vector<T> cut_;
  PlacedBox boxes_[kBatch];
  const T* values_[kBatch];
  Real spare_[kMaxPoints] = {};
};

void Gradient(const BandCall& call, WorkQueue& queue) {
  VisitFloat(call.plan.scalar, [&](auto value) { BandSums<decltype(value)>(call).Run(queue); });
}

IMGOPS_ISA_END
