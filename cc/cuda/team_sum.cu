// Each member of a team adds some of the readers, and the partial sums meet in shared memory.
// The ends of an edge pad have far more readers than the rest, so they get launches of their own.
#include <algorithm>
#include <vector>

#include "cc/cuda/launch.h"
#include "cc/cuda/readers.h"
#include "cc/cuda/team_sum.h"

namespace imgops::cuda {
namespace {

// That a team takes. Half precision needs more of them to keep the memory busy.
constexpr int PlanesFor(int bytes) { return bytes == 2 ? 16 : 8; }
// One thread adds up to this many readers, or more if threads are plenty anyway.
constexpr int64_t kLightReaders = 64;
// An edge pad is cut into regions if a pixel has more readers than this.
constexpr int64_t kHeavyReaders = 256;
// From this many adjacent readers on, neighbouring threads would each read a sector of their own.
constexpr int64_t kMinAdjacentReaders = 4;
constexpr int64_t kSectorValues = 8, kWarpThreads = 32;

// The positions of one axis that a launch covers, and the most readers that one has.
struct Stretch {
  int64_t begin, count, readers;
};
using Region = std::vector<Stretch>;

struct Team {
  int members[3] = {1, 1, 1};  // as in ReaderShare
  bool side_by_side = false;   // whether its members are neighbouring threads

  IMGOPS_INLINE int size() const { return members[0] * members[1] * members[2]; }
};

template <class T, class Index>
struct TeamSumBody {
  static constexpr int kPlanes = PlanesFor(sizeof(T));
  using Sums = ReaderSums<T, 1, kPlanes, !std::is_integral_v<T>, Index>;
  using Wide = Accumulator<T>;
  struct Shared {
    Wide partial[kPlanes + 1][kBlockThreads];  // the last holds the weights
  };

  Sums sums;
  Team team;
  int64_t items;  // values of the region, for each kPlanes planes
  Index begins[kMaxRank];
  Divisor<Index> counts[kMaxRank];

  IMGOPS_INLINE int teams() const { return kBlockThreads / team.size(); }

  // Returns the item's value within a plane.
  IMGOPS_INLINE Index Place(Index item, int64_t* first_plane) const {
    Index rest = sums.pixel_packs.Quotient(item), pixel = 0;
    const Index channel = item - rest * sums.pixel_packs;
    IMGOPS_NO_UNROLL
    for (int d = kMaxRank - 1; d >= sums.map.first; --d) {
      pixel += (begins[d] + counts[d].Remainder(rest)) * sums.map.axes[d].image_stride;
      rest = counts[d].Quotient(rest);
    }
    *first_plane = int64_t{rest} * kPlanes;
    return pixel * sums.pixel_packs + channel;
  }

  IMGOPS_INLINE void Produce(int64_t block, int thread, Shared& shared) const {
    const int own = team.side_by_side ? thread / team.size() : thread % teams();
    const int member = team.side_by_side ? thread % team.size() : thread / teams();
    if (block * teams() + own >= items) return;
    const int across = team.members[0], down = team.members[1];
    const ReaderShare share{{member % across, member / across % down, member / across / down},
                            {across, down, team.members[2]}};
    int64_t first_plane;
    const Index value = Place(block * teams() + own, &first_plane);
    const auto totals = sums.Add(first_plane, value, share);
    IMGOPS_UNROLL
    for (int p = 0; p < kPlanes; ++p) shared.partial[p][member * teams() + own] = totals.sums[p][0];
    shared.partial[kPlanes][member * teams() + own] = totals.weight;
  }

  IMGOPS_INLINE void Consume(int64_t block, int thread, const Shared& shared) const {
    IMGOPS_NO_UNROLL
    for (int i = thread; i < kPlanes * teams(); i += kBlockThreads) {
      const int p = i / teams(), own = i % teams();
      if (block * teams() + own >= items) continue;
      Wide sum[1] = {}, weight = 0;
      for (int slot = own; slot < kBlockThreads; slot += teams()) {
        sum[0] += shared.partial[p][slot];
        weight += shared.partial[kPlanes][slot];
      }
      int64_t first_plane;
      const Index value = Place(block * teams() + own, &first_plane);
      sums.Write(first_plane + p, value, sum, weight);
    }
  }
};

// Adds to `regions` the parts of `region`, cut along the axes from d on.
void CutOffEnds(const IndexMap& map, Region region, int d, std::vector<Region>* regions) {
  double readers = 1;
  for (const Stretch& stretch : region) readers *= stretch.readers;
  if (d == map.rank() || readers <= kHeavyReaders) return regions->push_back(region);
  const Axis& axis = map.axes[d];
  if (axis.rule != AxisRule::kEdge || axis.in < 3) return CutOffEnds(map, region, d + 1, regions);
  for (const Stretch part : {Stretch{0, 1, axis.ReadersOf(0).count}, Stretch{1, axis.in - 2, 1},
                             Stretch{axis.in - 1, 1, axis.ReadersOf(axis.in - 1).count}}) {
    region[d] = part;
    CutOffEnds(map, region, d + 1, regions);
  }
}

int64_t Items(const IndexMap& map, const Region& region, int64_t channels, int planes) {
  int64_t items = CeilDiv<int64_t>(map.planes, planes) * channels;
  for (const Stretch& stretch : region) items *= stretch.count;
  return items;
}

Team ChooseTeam(const IndexMap& map, const Region& region, int64_t channels, int planes) {
  double readers[3] = {1, 1, 1};  // of one member
  for (int d = 0; d < map.rank(); ++d) readers[Min(map.rank() - 1 - d, 2)] *= region[d].readers;
  Team team;
  const auto share = [&](int way) { team.members[way] *= 2, readers[way] /= 2; };

  const Axis& x = map.axes.back();
  const int64_t adjacent = x.rule >= AxisRule::kScaleDown ? CeilDiv<int64_t>(x.out, x.in)
                           : x.rule == AxisRule::kEdge && region.back().count == 1
                               ? region.back().readers
                               : 1;
  team.side_by_side = channels < kSectorValues && adjacent >= kMinAdjacentReaders;
  while (team.side_by_side && team.members[0] < Min(adjacent, kWarpThreads)) share(0);
  while (readers[0] * readers[1] * readers[2] > kLightReaders && team.size() < kBlockThreads &&
         Items(map, region, channels, planes) * team.size() < kPlentyOfThreads) {
    share(std::max_element(readers, readers + 3) - readers);
  }
  return team;
}

}  // namespace

bool TryTeamSum(void* stream, bool always_64_bit, const IndexMap& map, Element element,
                const void* values, Blending blending, void* image) {
  const int64_t channels = map.channels * element.parts;
  const int planes = PlanesFor(element.bytes() / element.parts);
  Region whole;
  for (const Axis& axis : map.axes) whole.push_back({0, axis.in, axis.max_readers});
  std::vector<Region> regions;
  CutOffEnds(map, whole, 0, &regions);
  if (regions.size() == 1 && ChooseTeam(map, whole, channels, planes).size() == 1) return false;

  const auto launch = [&](auto scalar, auto index, const Region& region) {
    TeamSumBody<decltype(scalar), decltype(index)> body{{map, channels, values, blending, image},
                                                        ChooseTeam(map, region, channels, planes),
                                                        Items(map, region, channels, planes),
                                                        {},
                                                        {}};
    for (int d = 0; d < map.rank(); ++d) {
      body.begins[body.sums.map.first + d] = region[d].begin;
      body.counts[body.sums.map.first + d] = region[d].count;
    }
    LaunchTwoSteps(stream, CeilDiv<int64_t>(body.items, body.teams()), body);
  };
  const bool fits = !always_64_bit && SumFitsInt32(map, planes, channels);
  VisitScalar(element.scalar, [&](auto scalar) {
    for (const Region& region : regions) {
      fits ? launch(scalar, int32_t{}, region) : launch(scalar, int64_t{}, region);
    }
  });
  return true;
}

}  // namespace imgops::cuda
