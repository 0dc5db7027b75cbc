// Runs the thread crew hard. Build it with ThreadSanitizer.
#include <iostream>
#include <stdexcept>
#include <vector>

#include "cc/testing/thread_per_task.h"

int main() {
  using namespace imgops;
  for (int round = 0; round < 2000; ++round) {
    // The pool outlives the items, as TensorFlow's does: a late helper must not touch them.
    const testing::ThreadPerTask pool(2 + round % 4);
    std::vector<int> visits(500 + round);
    const bool fails = round % 5 == 0;
    bool failed = false;
    try {
      cpu::RunWorkers(pool, visits.size(), cpu::Work().Add(cpu::kByte, 1e4),
                      [&](cpu::WorkQueue& queue) {
                        for (cpu::Span items; queue.Take(&items);) {
                          std::this_thread::yield();
                          for (int64_t i = items.begin; i < items.end; ++i) ++visits[i];
                          if (fails && items.end == int64_t(visits.size()))
                            throw std::runtime_error("on purpose");
                        }
                      });
    } catch (const std::runtime_error&) {
      failed = true;
    }
    if (failed != fails || visits != std::vector<int>(visits.size(), 1)) {
      std::cerr << "round " << round << ": an item or an error was lost\n";
      return 1;
    }
  }
}
