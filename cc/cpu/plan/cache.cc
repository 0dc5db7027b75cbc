#include "cc/cpu/plan/cache.h"

#include <map>
#include <mutex>
#include <utility>

namespace imgops::cpu {
namespace {

// Room for hundreds of usual plans. A full cache starts afresh.
constexpr size_t kMaxBytes = 8 << 20;
constexpr size_t kBytesPerEntry = 1024;

size_t BytesOf(const StepList& list) {
  return list.steps.capacity() * sizeof(Step) +
         (list.sources.capacity() + list.taps.capacity()) * sizeof(int64_t);
}

struct Cache {
  std::mutex mutex;
  std::map<Shape, std::shared_ptr<const FirstTables>> tables;
  size_t bytes = 0;
};

}  // namespace

std::shared_ptr<const FirstTables> CachedTables(const IndexMap& map, Shape options,
                                                const std::function<void(FirstTables*)>& make) {
  static Cache& cache = *new Cache;
  Shape key = std::move(options);
  key.insert(key.end(), {map.planes, map.channels});
  for (const Axis& a : map.axes) {
    key.insert(key.end(), {static_cast<int>(a.rule), a.in, a.out, a.taps, a.before, a.stride,
                           a.dilation, a.period, a.rising, a.turn, a.out_stride, a.tap_stride});
  }
  {
    const std::lock_guard lock(cache.mutex);
    if (const auto found = cache.tables.find(key); found != cache.tables.end())
      return found->second;
  }
  const auto made = std::make_shared<FirstTables>();
  make(made.get());
  const size_t bytes = kBytesPerEntry + BytesOf(made->strip.runs) + BytesOf(made->strip.shuffles) +
                       made->strip.permutations.capacity() + BytesOf(made->section);
  const std::lock_guard lock(cache.mutex);
  if ((cache.bytes += bytes) > kMaxBytes) cache.tables.clear(), cache.bytes = bytes;
  return cache.tables[std::move(key)] = made;
}

}  // namespace imgops::cpu
