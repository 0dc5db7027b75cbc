// Prints how many multiply-adds of float32 one core does in a second, for benchmarks/local.py.
#include <chrono>
#include <cstdio>

int main(int count, char**) {
#if defined(__AVX512F__)
  typedef float Vector __attribute__((vector_size(64)));
#elif defined(__AVX__)
  typedef float Vector __attribute__((vector_size(32)));
#else
  typedef float Vector __attribute__((vector_size(16)));
#endif
  constexpr int kSums = 12, kRounds = 200'000'000;
  const Vector half = 0.5f * count - Vector{};
  Vector sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = half * float(i);
  const auto started = std::chrono::steady_clock::now();
  for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * half + half;
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - started;
  Vector total = {};
  for (const Vector& sum : sums) total += sum;
  std::printf("%g\n", 1.0 * kRounds * kSums * sizeof(Vector) / sizeof(float) / time.count());
  return total[0] < 0;
}
