// Vectors of accumulators. Included once per instruction set.

// Moves between values in memory and a vector of their accumulators.
template <class T>
struct Wide {
  using Type = Vector<Accumulator<T>>;
  static constexpr int kBytes = kVectorBytes / sizeof(Accumulator<T>) * sizeof(T);  // in memory
  static constexpr int kLanes = kBytes / sizeof(T);
  typedef uint16_t Narrowed __attribute__((vector_size(kVectorBytes / 2)));
  using Words = Vector<uint32_t>;

  IMGOPS_INLINE static Type Read(const char* address) {
    if constexpr (std::is_same_v<T, Half>) {
      return WidenHalves(address);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      return (Type)(WidenWords(address) << 16);
    } else {
      return (Type)Load(address);
    }
  }

  IMGOPS_INLINE static void Write(char* address, Type sums) {
    if constexpr (std::is_same_v<T, Half>) {
      NarrowHalves(sums, address);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      // A NaN here has no low bits, so rounding leaves it a NaN.
      const Words bits = (Words)sums;
      const auto narrowed =
          __builtin_convertvector((bits + 0x7fff + (bits >> 16 & 1)) >> 16, Narrowed);
      memcpy(address, &narrowed, kBytes);
    } else {
      Store(address, (Bytes)sums);
    }
  }

  IMGOPS_INLINE static Type ReadUpTo(const char* address, int bytes) {
    if (bytes == kBytes) return Read(address);
    const Bytes part = LoadPart(address, bytes);
    return Read(reinterpret_cast<const char*>(&part));
  }

  IMGOPS_INLINE static void WriteUpTo(char* address, Type sums, int bytes) {
    if (bytes == kBytes) return Write(address, sums);
    Bytes part = {};
    Write(reinterpret_cast<char*>(&part), sums);
    StorePart(address, part, bytes);
  }
};
