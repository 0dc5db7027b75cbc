// Shares a range of work items between the calling thread and a pool.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace imgops::cpu {

class ThreadPool {
 public:
  virtual ~ThreadPool() = default;
  virtual int size() const = 0;
  // The least traffic that is worth a thread. Waking one costs about as much as moving this much.
  virtual int64_t bytes_per_worker() const { return 1536 << 10; }
  virtual void Schedule(std::function<void()> task) const = 0;
};

// Hands out ever shorter ranges. Threads start far apart, where they do not fault in the same
// huge page, and still finish together.
class WorkQueue {
 public:
  WorkQueue(int64_t count, int64_t min_range, int workers)
      : count_(count), min_range_(min_range), workers_(workers) {}
  bool Take(int64_t* begin, int64_t* end);

 private:
  const int64_t count_, min_range_;
  const int workers_;
  std::atomic<int64_t> next_{0};
};

// Runs `worker` on this thread, and on as many of the pool's as `bytes` of traffic justify.
// A worker takes ranges of [0, count) until none is left. Its exception is rethrown here.
void RunWorkers(const ThreadPool& pool, int64_t count, int64_t bytes,
                const std::function<void(WorkQueue&)>& worker);

}  // namespace imgops::cpu
