// Shares a range of work items between the calling thread and a pool.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "cc/cpu/estimate.h"
#include "cc/cpu/span.h"

namespace imgops::cpu {

class ThreadPool {
 public:
  virtual ~ThreadPool() = default;
  virtual int size() const = 0;
  // How many threads this work is worth. Waking one takes about so long.
  virtual double WorthOf(const Work& work) const { return work.nanoseconds() / 20'000; }
  virtual void Schedule(std::function<void()> task) const = 0;
};

// Hands out ever shorter ranges. Threads start far apart, where they do not fault in the same
// huge page, and still finish together.
class WorkQueue {
 public:
  WorkQueue(int64_t count, int64_t min_range, int workers)
      : count_(count), min_range_(min_range), workers_(workers) {}
  bool Take(Span* items);

  template <class Visitor>
  void ForEach(const Visitor& visit) {
    for (Span items; Take(&items);) {
      for (int64_t item = items.begin; item < items.end; ++item) visit(item);
    }
  }

 private:
  const int64_t count_, min_range_;
  const int workers_;
  std::atomic<int64_t> next_{0};
};

// Runs `worker` on this thread, and on as many of the pool's as `work` is worth.
// A worker takes ranges of [0, count) until none is left. Its exception is rethrown here.
void RunWorkers(const ThreadPool& pool, int64_t count, const Work& work,
                const std::function<void(WorkQueue&)>& worker);

}  // namespace imgops::cpu
