// A model of how a GPU's memory would see the host build's launches. It says nothing of caches.
//
// The n-th accesses that the 32 threads of a warp make at one line of source form a request, which
// is served in sectors of 32 bytes, from lines of 128.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace imgops::cuda {

struct Traffic {
  int64_t requests, needed_bytes, sectors, lines, stored_bytes;
  int64_t longest_thread;  // in accesses
};

// Counts this thread's launches while it lives.
class TrafficCounter {
 public:
  static inline thread_local TrafficCounter* current = nullptr;

  explicit TrafficCounter(Traffic* total) : total_(*total) { current = this; }
  ~TrafficCounter() { BeginThread(0), current = nullptr; }

  void BeginThread(int64_t thread) {
    int64_t accesses = 0;
    for (auto& [line, site] : sites_) {
      accesses += std::exchange(site.visits, 0);
      if (thread % kWarpThreads != 0) continue;
      for (Request& request : site.requests) Count(request);
      site.requests.clear();
    }
    total_.longest_thread = std::max(total_.longest_thread, accesses);
  }

  __attribute__((noinline)) void Note(int line, const void* address, int bytes, bool stores) {
    Site& site = sites_[2 * line + stores];
    if (site.visits == site.requests.size()) site.requests.emplace_back().reserve(kWarpThreads);
    site.requests[site.visits++].push_back({reinterpret_cast<uintptr_t>(address), bytes});
    total_.stored_bytes += stores * bytes;
  }

 private:
  static constexpr int kWarpThreads = 32, kSectorBytes = 32, kLineBytes = 128;
  using Request = std::vector<std::pair<uintptr_t, int>>;
  struct Site {
    size_t visits = 0;
    std::vector<Request> requests;
  };

  // An access is aligned to its size, so it lies in one sector.
  void Count(Request& request) {
    std::sort(request.begin(), request.end());
    uintptr_t last = 0;
    for (const auto& [address, bytes] : request) {
      total_.needed_bytes += address != last ? bytes : 0;
      total_.sectors += address / kSectorBytes != last / kSectorBytes;
      total_.lines += address / kLineBytes != last / kLineBytes;
      last = address;
    }
    ++total_.requests;
  }

  Traffic& total_;
  std::map<int, Site> sites_;
};

}  // namespace imgops::cuda
