// Vector types of kVectorBytes. Included once per instruction set.

template <class T>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kVectorBytes)));
};
template <class T>
using Vector = typename VectorOf<T>::Type;
using Bytes = Vector<uint8_t>;
using Floats = Vector<float>;

IMGOPS_INLINE Bytes Load(const void* address) {
  Bytes value;
  memcpy(&value, address, sizeof value);
  return value;
}

IMGOPS_INLINE void Store(void* address, Bytes value) { memcpy(address, &value, sizeof value); }
