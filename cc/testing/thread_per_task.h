// The simplest possible pool. It shares out even tiny calls, so that tests reach every seam.
#pragma once

#include <thread>
#include <utility>
#include <vector>

#include "cc/cpu/parallel.h"

namespace imgops::testing {

class ThreadPerTask final : public cpu::ThreadPool {
 public:
  explicit ThreadPerTask(int size) : size_(size) {}
  ~ThreadPerTask() override {
    for (std::thread& thread : threads_) thread.join();
  }
  int size() const override { return size_; }
  double WorthOf(const cpu::Work& work) const override {
    asked.Add(work, 1);
    return work.nanoseconds();
  }
  void Schedule(std::function<void()> task) const override {
    threads_.emplace_back(std::move(task));
  }

  // All the work that this thread has brought to such a pool.
  static inline thread_local cpu::Work asked;

 private:
  int size_;
  mutable std::vector<std::thread> threads_;
};

}  // namespace imgops::testing
