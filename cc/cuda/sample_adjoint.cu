// The gradient of sampling by the image, with the same bits on every run.
//
// The points are sorted by their cell. A team then takes one group of a pixel, and adds the points
// of the few cells whose taps reach it, in their order.
#include "cc/cuda/layout.h"
#include "cc/cuda/sample.h"
#include "cc/cuda/sort.h"

namespace imgops::cuda {
namespace {

// What a usual point gives to a pixel, so that the sums read their points in order.
struct alignas(16) Record {
  float down, across, weight;
  int item;
};
using Range = Pack<int, 2>;  // of the sorted points

struct Sorted {
  uint32_t *keys, *numbers;
  Range* ranges;  // for each cell
  Record* records;
};

IMGOPS_INLINE int CellNumber(const Sampling& s, int plane, int z, int y, int x) {
  return ((plane * s.axes[0].cells + z) * s.axes[1].cells + y) * s.axes[2].cells + x;
}

template <class Sampler>
struct KeysBody {
  Sampler s;
  Sorted sorted;

  IMGOPS_INLINE void operator()(int point) const {
    const auto spot = s.Locate(point);
    int item = s.point_count.Quotient(point);
    const int group = Split(s.group_count, &item),
              plane = s.query_count.Quotient(item) * s.group_count + group;
    sorted.numbers[point] = point;
    sorted.keys[point] = spot.finite
                             ? CellNumber(s, plane, spot.cell[0], spot.cell[1], spot.cell[2])
                             : s.images * s.cells();
  }
};

template <class Sampler>
struct RangesBody {
  Sampler s;
  Sorted sorted;
  int points;

  IMGOPS_INLINE void operator()(int n) const {
    const uint32_t key = sorted.keys[n];
    if (n == 0 || sorted.keys[n - 1] != key) sorted.ranges[key].lane[0] = n;
    if (n == points - 1 || sorted.keys[n + 1] != key) sorted.ranges[key].lane[1] = n + 1;
    if constexpr (Sampler::kFirstAxis > 0) {
      const int point = sorted.numbers[n];
      const auto spot = s.Locate(point);
      Store(sorted.records + n,
            {spot.rest[1], spot.rest[2], s.Weight(point), s.point_count.Quotient(point)});
    }
  }
};

template <class Sampler>
struct GatherBody {
  using Real = typename Sampler::Real;
  static constexpr bool kUsual = Sampler::kFirstAxis > 0;
  Sampler s;
  Sorted sorted;
  int team_bits = s.TeamBits(kSampleLanes, 5);

  IMGOPS_INLINE void operator()(int64_t thread) const {
    const int team = 1 << team_bits;
    int plane = thread >> team_bits;
    const int x = Split(s.axes[2].padded.in, &plane), y = Split(s.axes[1].padded.in, &plane);
    const int z = kUsual ? 0 : Split(s.axes[0].padded.in, &plane);
    int image = plane;
    const int group = Split(s.group_count, &image);
    const int row =
        (((image * s.axes[0].size + z) * s.axes[1].size + y) * s.axes[2].size + x) * s.group_count +
        group;
    IMGOPS_NO_UNROLL
    for (int channel = (thread & (team - 1)) * kSampleLanes; channel < s.depth;
         channel += team * kSampleLanes) {
      typename Sampler::Values sums = {};
      if constexpr (kUsual) {
        ForEachReader(1, y, [&](int top) {
          ForEachReader(2, x, [&](int left) { AddFourCells(plane, top, left, channel, sums); });
        });
      } else {
        ForEachCell(0, z, [&](int front, int i) {
          ForEachCell(1, y, [&](int top, int j) {
            ForEachCell(2, x, [&](int left, int k) {
              AddCell(CellNumber(s, plane, front, top, left), i, j, k, channel, sums);
            });
          });
        });
      }
      s.Write(row, channel, sums);
    }
  }

  // Calls `visit(place)` for each place of the padded axis that is this pixel.
  template <class Visitor>
  IMGOPS_INLINE void ForEachReader(int d, int pixel, const Visitor& visit) const {
    const SampleAxis& axis = s.axes[d];
    const bool is_plain = axis.mode == PadMode::kConstant;
    const Readers<int32_t> readers =
        is_plain ? Readers<int32_t>{1, 0, 1} : axis.padded.ReadersOf(pixel);
    IMGOPS_NO_UNROLL
    for (int n = 0; n < readers.count; ++n)
      visit(is_plain ? pixel + axis.before : axis.padded.Offset(readers, n));
  }

  // Calls `visit(cell, tap)` for each tap along an axis that reads this pixel.
  template <class Visitor>
  IMGOPS_INLINE void ForEachCell(int d, int pixel, const Visitor& visit) const {
    ForEachReader(d, pixel, [&](int place) {
      IMGOPS_NO_UNROLL
      for (int tap = 0; tap < s.Taps(d); ++tap) {
        if (unsigned(place - tap) < unsigned(s.axes[d].cells)) visit(place - tap, tap);
      }
    });
  }

  IMGOPS_INLINE void AddCell(int cell, int i, int j, int k, int channel,
                             typename Sampler::Values& sums) const {
    const Range range = Load(sorted.ranges + cell);
    IMGOPS_NO_UNROLL
    for (int n = range.lane[0]; n < range.lane[1]; ++n) {
      const int point = Load(sorted.numbers + n);
      const Real share = s.Weight(point) * s.Share(s.Locate(point).rest, i, j, k);
      s.Add(sums, share,
            s.Fetch(s.dy, share != 0 ? s.point_count.Quotient(point) : kFill, channel));
    }
  }

  // As one list, so that several loads are under way at once, and a warp's lists are more alike.
  IMGOPS_INLINE void AddFourCells(int plane, int top, int left, int channel,
                                  typename Sampler::Values& sums) const {
    constexpr int kInFlight = 2;
    int starts[5] = {}, shifts[4];  // in the list, and from there to the sorted points
    IMGOPS_UNROLL
    for (int c = 0; c < 4; ++c) {
      const unsigned y = top - c / 2, x = left - c % 2;
      const bool exists = y < unsigned(s.axes[1].cells) && x < unsigned(s.axes[2].cells);
      const Range range = exists ? Load(sorted.ranges + CellNumber(s, plane, 0, y, x)) : Range{};
      shifts[c] = range.lane[0] - starts[c], starts[c + 1] = range.lane[1] - shifts[c];
    }
    IMGOPS_NO_UNROLL
    for (int first = 0; first < starts[4]; first += kInFlight) {
      Real shares[kInFlight];
      typename Sampler::Raw values[kInFlight];
      IMGOPS_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        const int n = Min(first + i, starts[4] - 1);
        const bool lower = n >= starts[2], right = n >= (lower ? starts[3] : starts[1]);
        const Record record = Load(sorted.records + n +
                                   (lower   ? right ? shifts[3] : shifts[2]
                                    : right ? shifts[1]
                                            : shifts[0]));
        shares[i] = first + i == n
                        ? record.weight * s.Share({0, record.down, record.across}, 0, lower, right)
                        : 0;
        values[i] = s.Fetch(s.dy, shares[i] != 0 ? record.item : kFill, channel);
      }
      IMGOPS_UNROLL
      for (int i = 0; i < kInFlight; ++i) s.Add(sums, shares[i], values[i]);
    }
  }
};

struct Room {
  int64_t points, cells;
  Sort sort;

  explicit Room(const Sampling& s)
      : points(s.images * s.items() * s.count), cells(s.images * s.cells()), sort(points, cells) {}
  int64_t range_bytes() const { return Padded((cells + 1) * sizeof(Range)); }
};

}  // namespace

int64_t BytesToSumByImage(const Sampling& sampling) {
  const Room room(sampling);
  return room.sort.bytes() + room.range_bytes() +
         sampling.is_usual() * room.points * sizeof(Record);
}

void SumByImage(void* stream, const Sampling& sampling, void* scratch) {
  Room room(sampling);
  char* const ranges = static_cast<char*>(scratch) + room.sort.bytes();
  room.sort.Use(scratch);
  const auto sorted = [&] {
    return Sorted{room.sort.keys(), room.sort.numbers(), reinterpret_cast<Range*>(ranges),
                  reinterpret_cast<Record*>(ranges + room.range_bytes())};
  };
  Clear(stream, ranges, room.range_bytes());
  VisitSampler(sampling, [&](const auto& sampler) {
    using S = std::decay_t<decltype(sampler)>;
    using Unpacked = Sampler<typename S::Stored, (S::kFirstAxis > 0), false>;
    if (room.points > 0) {
      LaunchThreads(stream, room.points, KeysBody<Unpacked>{{sampling}, sorted()});
      room.sort.Run(stream);
      LaunchThreads(stream, room.points,
                    RangesBody<Unpacked>{{sampling}, sorted(), int(room.points)});
    }
    const int64_t rows = sampling.images * sampling.groups * sampling.pixels();
    const GatherBody<S> body{sampler, sorted()};
    LaunchThreads(stream, rows << body.team_bits, body);
  });
}

}  // namespace imgops::cuda
