// Loads and stores of less than a vector, for instruction sets without byte masks.

template <int kPiece = kVectorBytes / 2>
IMGOPS_INLINE void CopyPart(char* to, const char* from, int64_t bytes) {
  if (bytes & kPiece) memcpy(to, from, kPiece);
  if constexpr (kPiece > 1) {
    CopyPart<kPiece / 2>(to + (bytes & kPiece), from + (bytes & kPiece), bytes);
  }
}

template <class V>
IMGOPS_INLINE V LoadPart(const char* address, int64_t bytes) {
  char buffer[kVectorBytes] = {};
  CopyPart(buffer, address, bytes);
  return Load<V>(buffer);
}

template <class V>
IMGOPS_INLINE void StorePart(char* address, V value, int64_t bytes) {
  char buffer[kVectorBytes];
  Store(buffer, value);
  CopyPart(address, buffer, bytes);
}
