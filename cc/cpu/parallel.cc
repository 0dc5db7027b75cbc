#include "cc/cpu/parallel.h"

#include <algorithm>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>

#include "cc/core/host_device.h"

namespace imgops::cpu {
namespace {

// The shortest range is this part of a worker's least work, so that all finish together.
constexpr int64_t kRangesPerWorker = 8;
// The last ranges are short, so they usually end sooner than a sleeping thread could wake.
constexpr std::chrono::microseconds kSpinTime{50};

// TensorFlow flushes subnormals on some threads and not on others, which would make a sum depend on
// the thread that happened to take it.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

// The caller waits only for helpers that began before the work ran out, so a busy pool can delay
// nothing and nested use cannot deadlock.
class Crew {
 public:
  template <class Task>
  void Join(const Task& task) {
    {
      const std::lock_guard lock(mutex_);
      if (closed_) return;
      ++active_;
    }
    std::exception_ptr error;
    try {
      task();
    } catch (...) {
      error = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    if (error) error_ = error;
    if (--active_ == 0) idle_.notify_one();
  }

  void CloseAndWait() {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (active_ > 0 && std::chrono::steady_clock::now() < deadline) continue;
    std::unique_lock lock(mutex_);
    closed_ = true;
    idle_.wait(lock, [this] { return active_ == 0; });
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::mutex mutex_;
  std::condition_variable idle_;
  std::atomic<int> active_{0};
  bool closed_ = false;
  std::exception_ptr error_;
};

}  // namespace

bool WorkQueue::Take(Span* items) {
  auto& [begin, end] = *items;
  begin = next_.load(std::memory_order_relaxed);
  do {
    if (begin == count_) return false;
    end = std::min(count_, begin + std::max(min_range_, (count_ - begin) / (2 * workers_)));
  } while (!next_.compare_exchange_weak(begin, end, std::memory_order_relaxed));
  return true;
}

void RunWorkers(const ThreadPool& pool, int64_t count, const Work& work,
                const std::function<void(WorkQueue&)>& worker) {
  const int64_t worth = std::min<double>(pool.WorthOf(work), count);
  const int workers = std::min<int64_t>(pool.size(), worth);
  const int64_t ranges = workers > 1 ? worth * kRangesPerWorker : 1;
  WorkQueue queue(count, CeilDiv(count, ranges), std::max(workers, 1));
  const auto task = [&] {
    const DefaultFloatMode mode;
    worker(queue);
  };
  if (workers <= 1) return task();

  const auto crew = std::make_shared<Crew>();
  for (int i = 1; i < workers; ++i) pool.Schedule([crew, task] { crew->Join(task); });
  crew->Join(task);
  crew->CloseAndWait();
}

}  // namespace imgops::cpu
