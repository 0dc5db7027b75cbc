#include "cc/ops/result_allocator.h"

#include <cstdlib>
#include <list>
#include <mutex>
#include <string>
#include <unordered_map>

#include "cc/core/host_device.h"
#include "cc/core/shape.h"

namespace imgops::ops {
namespace {

constexpr size_t kHugePage = 2 << 20;
// malloc reuses smaller blocks by itself.
constexpr int64_t kMinBytes = 2 * kHugePage;
constexpr int64_t kDefaultKeptMegabytes = 256;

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
    for (auto kept = kept_.begin(); kept != kept_.end(); ++kept) {
      void* const block = *kept;
      const size_t size = sizes_[block];
      if (size < bytes || size > bytes + bytes / 2) continue;
      kept_.erase(kept);
      kept_bytes_ -= size;
      return block;
    }
    void* block = std::aligned_alloc(kHugePage, bytes);
    if (block == nullptr) KeepAtMost(0), block = std::aligned_alloc(kHugePage, bytes);
    if (block != nullptr) sizes_[block] = bytes;
    return block;
  }

  void DeallocateRaw(void* block) override {
    const std::lock_guard lock(mutex_);
    kept_.push_front(block);
    kept_bytes_ += sizes_[block];
    KeepAtMost(limit_);
  }

 private:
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
};

}  // namespace

tensorflow::Allocator* ResultAllocator(tensorflow::Allocator* usual, int64_t bytes) {
  // The others keep their memory already, or give memory of a special kind.
  if (bytes < kMinBytes || usual->Name() != "cpu") return nullptr;
  static const int64_t limit = MostKeptBytes();
  static auto* const allocator = new KeepingAllocator(limit);
  return bytes <= limit ? allocator : nullptr;
}

}  // namespace imgops::ops
