// The gradient of crops and glimpses by the image: each band is the sum of the boxes that reach it.
#pragma once

#include <vector>

#include "cc/cpu/boxes/bilinear.h"
#include "cc/cpu/boxes/loops.h"
#include "cc/cpu/boxes/tiny.h"

IMGOPS_ISA_BEGIN

// Calls `visit(band, planes, values)` with up to `group` planes at once.
template <class T, class Visitor>
IMGOPS_INLINE void ForEachBand(const BandCall& call, WorkQueue& queue, int64_t group,
                               const Visitor& visit) {
  const CropMap& map = call.plan.map;
  for (Span items; queue.Take(&items);) {
    items = {items.begin * call.planes_per_item,
             Min(items.end * call.planes_per_item, call.bands.count() * map.planes)};
    for (int64_t number = items.begin / map.planes; number * map.planes < items.end; ++number) {
      const Band band = call.bands[number];
      const Span planes =
          Span{0, map.planes}.Inside(number * map.planes - items.begin, items.size());
      for (int64_t plane = planes.begin; plane < planes.end; plane += group) {
        const int64_t pixel =
            (band.image * map.planes + plane) * map.image_pixels() + band.first_pixel;
        visit(band, Span{plane, Min(plane + group, planes.end)},
              static_cast<T*>(call.images) + pixel * map.channels);
      }
    }
  }
}

template <class T>
class BandSums {
  using Real = Accumulator<T>;
  // The sums of a group of planes stay in the second cache.
  static constexpr int64_t kGroupValues = 64 << 10, kBoxesAhead = 8;
  // Threads that added into such bands in place would fight over their cache lines.
  static constexpr int64_t kFewValues = 256;

 public:
  explicit BandSums(const BandCall& call)
      : call_(call),
        plan_(call.plan),
        band_values_(call.bands.most_pixels() * map_.channels),
        group_(Clamp<int64_t>(kGroupValues / band_values_, 1, map_.planes)),
        in_sums_(Pitches::Dense(map_.in, map_.channels)),
        buffers_(!std::is_same_v<T, Real> || band_values_ < kFewValues),
        wide_(buffers_ * group_ * band_values_) {
    if (buffers_) in_sums_.of[0] = band_values_;
    if (plan_.tiny) tiny_ = std::make_unique<TinyBoxes<T>>(plan_, in_sums_);
  }

  void Run(WorkQueue& queue) {
    ForEachBand<T>(call_, queue, group_, [&](const Band& band, Span planes, T* image) {
      const bool widens = buffers_ && band.boxes.size() > 0;
      Real* const sums = widens ? wide_.data() : reinterpret_cast<Real*>(image);
      // The planes of a small image are adjacent.
      const int64_t parts = band.pixels == map_.image_pixels() ? 1 : planes.size();
      const int64_t values = band.pixels * map_.channels * planes.size() / parts;
      for (int64_t i = 0; i < parts; ++i) {
        widens
            ? memset(sums + i * band_values_, 0, values * sizeof(Real))
            : memset(static_cast<void*>(image + i * plan_.plane_values()), 0, values * sizeof(T));
      }
      AddBoxes(band, planes, sums);
      for (int64_t i = 0; i < parts && widens; ++i)
        NarrowValues(image + i * plan_.plane_values(), sums + i * band_values_, values);
    });
  }

 private:
  IMGOPS_INLINE void AddBoxes(const Band& band, Span planes, Real* sums) {
    const int64_t plane_values = plan_.rows() / map_.planes * plan_.row_values();
    const T* const first = static_cast<const T*>(call_.boxes) + planes.begin * plane_values;
    const auto values_of = [&](int64_t sorted) {
      return first + call_.bands.NumberOfBox(sorted) * map_.planes * plane_values;
    };
    for (int64_t at = band.boxes.begin; at < band.boxes.end && tiny_;) {
      const int count = call_.bands.TakeBlock(band, &at, tiny_->numbers());
      tiny_->Place(count, [] { return 0; }, band.box);
      tiny_->Add(first, planes.size(), sums);
    }
    for (int64_t at = band.boxes.begin; at < band.boxes.end && !tiny_; ++at) {
      if (!call_.bands.MayReach(at, band)) continue;
      const T* const later = values_of(Min(at + kBoxesAhead, band.boxes.end - 1));
      PrefetchAll(later, Min<int64_t>(plane_values * sizeof(T), 4 * kLineBytes), 0);
      PlacedBox box;
      plan_.Place(call_.bands.NumberOfBox(at), band.image, &box);
      if (plan_.rim()) {
        SpreadAndAdd(box, values_of(at), planes.size(), band, sums);
      } else {
        Add(values_of(at), box.position.start, map_.size, Pitches::Dense(map_.size, map_.channels),
            planes.size(), band, sums);
      }
    }
  }

  template <class Value>
  IMGOPS_OUTLINE void Add(const Value* values, const int64_t* start, const int64_t* size,
                          Pitches pitches, int64_t planes, const Band& band, Real* sums) const {
    Overlap overlap(start, size, planes, map_.channels, band.box, in_sums_, pitches);
    if (overlap.values() > 0) AddRows(overlap, values, sums);
  }

  // The pixels under a glimpse get a glimpse of its gradient, with zeros around that.
  IMGOPS_OUTLINE void SpreadAndAdd(const PlacedBox& box, const T* values, int64_t planes,
                                   const Band& band, Real* sums) {
    const Span rows = Span{0, map_.size[1]}.Inside(box.y.start - band.box.low[1],
                                                   band.box.high[1] - band.box.low[1]);
    const Span columns = Span{0, map_.size[2]}.Inside(box.x.start - band.box.low[2],
                                                      band.box.high[2] - band.box.low[2]);
    if (rows.size() == 0 || columns.size() == 0) return;
    const int64_t sides[] = {1, map_.size[1] - 1, map_.size[2] - 1},
                  from[] = {0, rows.begin - 1, columns.begin - 1};
    const int64_t cut[] = {1, rows.size() + 1, columns.size() + 1},
                  size[] = {1, rows.size(), columns.size()};
    const int64_t start[] = {0, box.y.start + rows.begin, box.x.start + columns.begin};
    const Pitches pitches = Pitches::Dense(cut, map_.channels);
    const int64_t step = Clamp<int64_t>(kPieceValues / pitches.of[0], 1, planes);
    const size_t room = step * pitches.of[0] + pitches.of[2] + Wide<T>::kLanes;
    if (cut_.size() < room) cut_.resize(room), spread_.resize(room);
    const Blender<T> blend(WeightsOf<T>(plan_, box).Flipped(), map_.channels, pitches.of[2]);
    for (int64_t plane = 0; plane < planes; plane += step) {
      const int64_t count = Min(step, planes - plane);
      CutBox(values + plane * sides[1] * plan_.row_values(), sides, map_.channels, from, cut, count,
             cut_.data(), kPrefetchBytes);
      blend.Flat(cut_.data(), count * pitches.of[0] - pitches.of[2], spread_.data());
      Add(spread_.data(), start, size, pitches, count, band, sums + plane * in_sums_.of[0]);
    }
  }

  const BandCall& call_;
  const BoxPlan plan_;
  const CropMap& map_ = plan_.map;
  const int64_t band_values_, group_;
  Pitches in_sums_;
  const bool buffers_;
  std::vector<Real> wide_, spread_;
  std::vector<T> cut_;
  std::unique_ptr<TinyBoxes<T>> tiny_;
};

void Gradient(const BandCall& call, WorkQueue& queue) {
  VisitFloat(call.plan.scalar, [&](auto value) { BandSums<decltype(value)>(call).Run(queue); });
}

IMGOPS_ISA_END
