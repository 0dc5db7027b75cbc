#include "cc/ops/result_allocator.h"

#include <sys/mman.h>

#include <chrono>
#include <cstdlib>
#include <list>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <utility>

#include "cc/core/host_device.h"
#include "cc/core/shape.h"

namespace imgops::ops {
namespace {

constexpr size_t kHugePage = 2 << 20;
// malloc reuses smaller blocks by itself.
constexpr int64_t kMinBytes = 2 * kHugePage;
constexpr int64_t kDefaultKeptMegabytes = 256;
// A result that is larger than the limit is kept for so long, which serves a loop.
constexpr auto kGrace = std::chrono::seconds(1);

int64_t MostKeptBytes() {
  const char* const setting = std::getenv("TF_IMGOPS_KEEP_MB");
  if (setting == nullptr || *setting == 0) return kDefaultKeptMegabytes << 20;
  char* end = nullptr;
  const int64_t megabytes = std::strtoll(setting, &end, 10);
  Require(*end == 0 && 0 <= megabytes && megabytes <= kMaxArgument,
          "TF_IMGOPS_KEEP_MB must be a whole number of megabytes, got '", setting, "'");
  return megabytes << 20;
}

class KeepingAllocator final : public tensorflow::Allocator {
 public:
  explicit KeepingAllocator(size_t limit) : limit_(limit) {}

  std::string Name() override { return "imgops_results"; }

  void* AllocateRaw(size_t, size_t bytes) override {
    bytes = CeilDiv(bytes, kHugePage) * kHugePage;
    const std::lock_guard lock(mutex_);
    if (oversized_ && Suits(sizes_[oversized_], bytes)) return std::exchange(oversized_, nullptr);
    if (bytes > limit_) DropOversized();
    for (auto kept = kept_.begin(); kept != kept_.end(); ++kept) {
      void* const block = *kept;
      const size_t size = sizes_[block];
      if (!Suits(size, bytes)) continue;
      kept_.erase(kept);
      kept_bytes_ -= size;
      return block;
    }
    void* block = std::aligned_alloc(kHugePage, bytes);
    if (block == nullptr)
      DropOversized(), KeepAtMost(0), block = std::aligned_alloc(kHugePage, bytes);
    if (block != nullptr) sizes_[block] = bytes;
    return block;
  }

  void DeallocateRaw(void* block) override {
    const std::lock_guard lock(mutex_);
    if (sizes_[block] > limit_) return KeepBriefly(block);
    kept_.push_front(block);
    kept_bytes_ += sizes_[block];
    KeepAtMost(limit_);
  }

 private:
  static bool Suits(size_t size, size_t bytes) {
    return bytes <= size && size <= bytes + bytes / 2;
  }

  void KeepBriefly(void* block) {
    DropOversized();
    madvise(block, sizes_[block], MADV_FREE);  // so that the system may take it back even sooner
    oversized_ = block, expiry_ = std::chrono::steady_clock::now() + kGrace;
    if (std::exchange(is_timed_, true)) return;
    std::thread([this] {
      std::unique_lock lock(mutex_);
      for (auto until = expiry_; std::chrono::steady_clock::now() < until; until = expiry_) {
        lock.unlock(), std::this_thread::sleep_until(until), lock.lock();
      }
      DropOversized(), is_timed_ = false;
    }).detach();
  }

  void DropOversized() {
    sizes_.erase(oversized_);
    std::free(std::exchange(oversized_, nullptr));
  }

  void KeepAtMost(size_t bytes) {
    for (; kept_bytes_ > bytes; kept_.pop_back()) {
      kept_bytes_ -= sizes_.extract(kept_.back()).mapped();
      std::free(kept_.back());
    }
  }

  const size_t limit_;
  std::mutex mutex_;
  std::unordered_map<void*, size_t> sizes_;
  std::list<void*> kept_;  // the latest first, which is likeliest to be in the cache
  size_t kept_bytes_ = 0;
  void* oversized_ = nullptr;
  std::chrono::steady_clock::time_point expiry_;
  bool is_timed_ = false;
};

}  // namespace

tensorflow::Allocator* ResultAllocator(tensorflow::Allocator* usual, int64_t bytes) {
  // The others keep their memory already, or give memory of a special kind.
  if (bytes < kMinBytes || usual->Name() != "cpu") return nullptr;
  static const int64_t limit = MostKeptBytes();
  static auto* const allocator = new KeepingAllocator(limit);
  return limit > 0 ? allocator : nullptr;
}

}  // namespace imgops::ops
