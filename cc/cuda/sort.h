// Orders items by a key, so that a pixel finds those near it and adds them in a fixed order.
#pragma once

#include <cstddef>
#include <cstdint>

namespace imgops::cuda {

// Fill `keys()` and `numbers()`, run it, and they are in the order of the keys. Equal keys keep
// theirs.
class Sort {
 public:
  // For keys up to `largest`.
  Sort(int64_t count, uint32_t largest);

  int64_t bytes() const;
  void Use(void* memory) { memory_ = static_cast<char*>(memory); }
  uint32_t* keys() const { return List(current_); }
  uint32_t* numbers() const { return List(2 + current_); }
  void Run(void* stream);

 private:
  uint32_t* List(int index) const;

  int count_, bits_, current_ = 0;
  size_t spare_bytes_ = 0;
  char* memory_ = nullptr;
};

void Clear(void* stream, void* memory, int64_t bytes);

}  // namespace imgops::cuda
