// Copies and adds a box of few values one by one, through a table and without branches.
#pragma once

#include "cc/cpu/boxes/rows.h"

IMGOPS_ISA_BEGIN

class Points {
 public:
  // For boxes of `size` pixels, if they are `used`. The table holds as many planes as fit.
  Points(bool used, const int64_t* size, int64_t planes, int64_t channels, Pitches image)
      : per_plane_(size[0] * size[1] * size[2] * channels),
        planes_(used ? Min(kMaxPoints / per_plane_, planes) : 0),
        channels_(channels),
        size_{size[0], size[1], size[2]},
        image_(image) {
    for (int i = 0; i < planes_ * per_plane_; ++i) {
      const int row = i / (size[2] * channels), value = i % (size[2] * channels);
      at_[0][i] = row / size[1] % size[0], at_[1][i] = row % size[1], at_[2][i] = value / channels;
      offsets_[i] = i / per_plane_ * image.of[0] + at_[0][i] * image.of[1] + at_[1][i] * image.of[2] + value;
    }
  }

  // Calls `visit(value of the image, number of the box's value)`. `image` is the first pixel
  // `within`, and values outside that are taken from `spare`. Returns whether there are none.
  template <class T, class Visitor>
  IMGOPS_INLINE bool ForEach(T* image, const int64_t* start, int64_t planes, const Box& within,
                             T* spare, const Visitor& visit) const {
    int64_t from[kCropAxes], extent[kCropAxes];
    bool inside = true;
    for (int d = 0; d < kCropAxes; ++d) {
      from[d] = start[d] - within.low[d], extent[d] = within.high[d] - within.low[d];
      inside &= (from[d] | (extent[d] - size_[d] - from[d])) >= 0;
    }
    const int64_t first = from[0] * image_.of[1] + from[1] * image_.of[2] + from[2] * channels_;
    const int64_t total = planes * per_plane_, step = planes_ * per_plane_;
    const int64_t image_step = planes_ * image_.of[0];
    if (inside) {
      for (int64_t done = 0, at = first; done < total; done += step, at += image_step) {
        for (int64_t i = 0, count = Min(step, total - done); i < count; ++i)
          visit(image[at + offsets_[i]], done + i);
      }
      return true;
    }
    using Lanes = Vector<uint32_t>;
    int32_t keep[kMaxPoints];
    for (int i = 0; i < step; i += sizeof(Lanes) / sizeof(uint32_t)) {
      const auto fits = [&](int d) { return Load<Lanes>(at_[d] + i) + uint32_t(from[d]) < uint32_t(extent[d]); };
      Store(keep + i, fits(0) & fits(1) & fits(2));
    }
    uintptr_t distance = reinterpret_cast<uintptr_t>(image) + first * sizeof(T) - reinterpret_cast<uintptr_t>(spare);
    for (int64_t done = 0; done < total; done += step, distance += image_step * sizeof(T)) {
      for (int64_t i = 0, count = Min(step, total - done); i < count; ++i) {
        const uintptr_t own = (distance + (offsets_[i] - i) * sizeof(T)) & intptr_t{keep[i]};
        visit(*reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(spare + i) + own), done + i);
      }
    }
    return false;
  }

 private:
  const int64_t per_plane_, planes_, channels_, size_[kCropAxes];
  const Pitches image_;
  int32_t at_[kCropAxes][kMaxPoints] = {}, offsets_[kMaxPoints];
};

// Cuts boxes from planes of one shape, by the method that the plan has chosen.
template <class Word>
class Cutter {
 public:
  Cutter(const CropMap& map, bool by_points, const char* fill_pattern)
      : by_points_(by_points),
        channels_(map.channels),
        image_{{}, {map.in[0], map.in[1], map.in[2]}},
        pitches_(Pitches::Dense(map.in, map.channels)),
        points_(by_points, map.size, map.planes, map.channels, pitches_) {
    for (char* to = reinterpret_cast<char*>(fill_); to != reinterpret_cast<char*>(std::end(fill_)); to += kLineBytes)
      memcpy(to, fill_pattern, kLineBytes);
  }

  // Returns whether all of the box was inside.
  IMGOPS_INLINE bool Cut(const void* planes, const int64_t* start, const int64_t* size, int64_t count,
                         int64_t ahead, void* box) const {
    typedef Word Any __attribute__((may_alias));
    const Word* const image = static_cast<const Word*>(planes);
    if (!by_points_) return CutRows(image, start, size, count, ahead, static_cast<Word*>(box));
    return points_.ForEach(image, start, count, image_, fill_, [box](const Word& value, int64_t i) {
      static_cast<Any*>(box)[i] = Load<Word>(&value);
    });
  }

 private:
  IMGOPS_OUTLINE bool CutRows(const Word* image, const int64_t* start, const int64_t* size,
                              int64_t count, int64_t ahead, Word* box) const {
    Overlap overlap(start, size, count, channels_, image_, pitches_, Pitches::Dense(size, channels_));
    const int64_t values = count * overlap.in_box.of[0], inside = overlap.values();
    if (inside < values) Fill(reinterpret_cast<char*>(box), Load(fill_), values * sizeof(Word));
    if (inside > 0) CopyRows(overlap, image, ahead, box);
    return inside == values;
  }

  const bool by_points_;
  const int64_t channels_;
  const Box image_;
  const Pitches pitches_;
  const Points points_;
  Word fill_[kMaxPoints];
};

IMGOPS_ISA_END
