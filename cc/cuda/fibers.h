// Runs the threads of a CUDA block as fibers of one host thread, so that they can wait for each
// other.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <vector>

namespace imgops::cuda {

class Fibers {
 public:
  static constexpr int kMostThreads = 256, kWarp = 32;
  using Words = std::array<uint32_t, 6>;

  static Fibers& Get() {
    thread_local Fibers fibers;
    return fibers;
  }

  int block = 0, thread = 0, threads = 0;
  void* shared() { return shared_.data(); }

  // Every other block runs its threads backwards, so that a missing barrier shows either way.
  void Run(int64_t blocks, int count, int shared_bytes, std::function<void()> body) {
    threads = count, body_ = std::move(body);
    shared_ = std::vector<uint8_t>(shared_bytes);
    for (block = 0; block < blocks; ++block) {
      std::fill(shared_.begin(), shared_.end(), 0xff);  // a GPU does not clear it either
      block_barrier_ = {}, warp_barriers_ = {};
      for (Fiber& fiber : fibers_) fiber.done = false, fiber.posts = 0;
      for (int left = threads; left > 0;) {
        const int64_t before = steps_;
        for (int turn = 0; turn < threads; ++turn) {
          thread = block % 2 ? threads - 1 - turn : turn;
          if (!fibers_[thread].done) Resume(fibers_[thread]), left -= fibers_[thread].done;
        }
        if (steps_ != before) continue;
        for (Fiber& fiber : fibers_) fiber.stack.reset();
        throw std::runtime_error("CUDA launch failed: threads wait for one that never arrives");
      }
    }
  }

  void SyncBlock() { Wait(block_barrier_, threads); }
  void SyncWarp() { Wait(warp_barriers_[thread / kWarp], kWarp); }

  // Gives the words that each lane of the warp posts. They last until the next exchange but one.
  const Words* Exchange(const Words& own) {
    auto& board = boards_[fibers_[thread].posts++ % 2];
    board[thread] = own;
    SyncWarp();
    return &board[thread / kWarp * kWarp];
  }

 private:
  static constexpr size_t kStackBytes = 128 << 10;
  using Place = void* [5];

  struct Fiber {
    std::unique_ptr<char[]> stack;
    Place place;
    bool done;
    int posts;
  };
  struct Barrier {
    int arrived = 0, round = 0;
  };

  void Wait(Barrier& barrier, int count) {
    const int round = barrier.round;
    ++steps_;
    if (++barrier.arrived == count) barrier = {0, round + 1};
    while (barrier.round == round) Switch(fibers_[thread].place, scheduler_);
  }

  void Resume(Fiber& fiber) {
    if (fiber.stack) return Switch(scheduler_, fiber.place);
    fiber.stack.reset(new char[kStackBytes]);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fiber.stack.get(), 0, kStackBytes};
    makecontext(&context, [] { Get().Serve(); }, 0);
    Start(&context);
  }

  void Serve() {
    for (;; Switch(fibers_[thread].place, scheduler_))
      body_(), fibers_[thread].done = true, ++steps_;
  }

  // swapcontext makes two system calls, and AddressSanitizer would clear the whole stack's marks.
#define IMGOPS_BARE __attribute__((noinline, no_sanitize("address", "undefined")))
  IMGOPS_BARE static void Jump(Place to) { __builtin_longjmp(to, 1); }
  IMGOPS_BARE static void Switch(Place from, Place to) {
    if (!__builtin_setjmp(from)) Jump(to);
  }
  IMGOPS_BARE static void Enter(const ucontext_t* context) { setcontext(context); }
  IMGOPS_BARE void Start(const ucontext_t* context) {
    if (!__builtin_setjmp(scheduler_)) Enter(context);
  }
#undef IMGOPS_BARE

  std::array<Fiber, kMostThreads> fibers_;
  std::array<Words, kMostThreads> boards_[2];
  std::array<Barrier, kMostThreads / kWarp> warp_barriers_;
  Barrier block_barrier_;
  std::vector<uint8_t> shared_;
  std::function<void()> body_;
  Place scheduler_;
  int64_t steps_ = 0;
};

}  // namespace imgops::cuda
