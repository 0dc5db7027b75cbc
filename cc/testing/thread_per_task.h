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
  int64_t bytes_per_worker() const override { return 16; }
  void Schedule(std::function<void()> task) const override {
    threads_.emplace_back(std::move(task));
  }

 private:
  int size_;
  mutable std::vector<std::thread> threads_;
};

}  // namespace imgops::testing
