#include "cc/core/divisor.h"
#include "cc/cuda/launch.h"
#include "cc/cuda/layout.h"
#include "cc/cuda/pack.h"

namespace imgops::cuda {
namespace {

constexpr int kPerThread = 16, kTileValues = kPerThread * kBlockThreads, kSide = 64;

// A tile is square, or else as thin as the matrix.
template <class Word>
struct TransposeBody {
  static constexpr int kMostThreads = kBlockThreads, kLeastBlocks = kMinBlocks;

  int rows, columns;
  Divisor<int32_t> tile_rows, tile_columns, down, across;
  const Word* source;
  Word* target;

  IMGOPS_DEVICE void operator()() const {
    int matrix = Block();
    const int left = Split(across, &matrix) * tile_columns, top = Split(down, &matrix) * tile_rows;
    const int height = Min<int>(tile_rows, rows - top),
              width = Min<int>(tile_columns, columns - left);
    const int first = matrix * rows * columns;
    Word* const tile = static_cast<Word*>(SharedMemory());
    const auto place = [&](int row, int column) {
      const int n = row * tile_columns + column;
      return n + n / kWarpThreads;  // off the stride of the banks
    };
    Word words[kPerThread];
    IMGOPS_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      int row = i * kBlockThreads + Thread();
      const int column = Split(tile_columns, &row);
      const bool inside = row < height && column < width;
      words[i] = inside ? Load(source + (first + (top + row) * columns + left + column)) : 0;
    }
    IMGOPS_UNROLL
    for (int i = 0; i < kPerThread; ++i) tile[place(0, i * kBlockThreads + Thread())] = words[i];
    Sync();
    IMGOPS_UNROLL_BY(4)
    for (int i = 0; i < kPerThread; ++i) {
      int column = i * kBlockThreads + Thread();
      const int row = Split(tile_rows, &column);
      if (row >= height || column >= width) continue;
      target[first + (left + column) * rows + top + row] = tile[place(row, column)];
    }
  }
};

template <class Word>
void Launch(void* stream, int64_t matrices, int rows, int columns, const void* source,
            void* target) {
  const auto even = [](int size, int most) { return CeilDiv(size, CeilDiv(size, most)); };
  const int thin = even(Min(rows, columns), kSide),
            other = kTileValues / thin / kWarpThreads * kWarpThreads;
  const int tile_rows = rows <= columns ? thin : other,
            tile_columns = rows <= columns ? other : thin;
  const int down = CeilDiv(rows, tile_rows), across = CeilDiv(columns, tile_columns);
  LaunchBlocks(stream, matrices * down * across, kBlockThreads,
               (kTileValues + kTileValues / kWarpThreads) * sizeof(Word),
               TransposeBody<Word>{rows, columns, tile_rows, tile_columns, down, across,
                                   static_cast<const Word*>(source), static_cast<Word*>(target)});
}

}  // namespace

void TransposeMatrices(void* stream, int64_t matrices, int64_t rows, int64_t columns, int bytes,
                       const void* source, void* target) {
  if (matrices * rows * columns == 0) return;
  const auto launch = bytes == 2   ? Launch<uint16_t>
                      : bytes == 4 ? Launch<uint32_t>
                                   : Launch<uint64_t>;
  launch(stream, matrices, rows, columns, source, target);
}

}  // namespace imgops::cuda
