// Feeds the geometry and the kernels hostile arguments. Build it with sanitizers.
//
//   fuzz_core CASES [SEED]
//
// A call must be refused with std::invalid_argument, or else write its whole output, the same on
// the CPU and in the CUDA kernels' host build. Buffers have no spare bytes.
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <limits>
#include <random>

#include "cc/cpu/cpu_kernels.h"
#include "cc/cuda/cuda_kernels.h"
#include "cc/testing/call.h"
#include "cc/testing/thread_per_task.h"

namespace imgops::testing {
namespace {

// Larger valid calls are checked only for their shapes.
constexpr int64_t kMaxElementsRun = 4000;

using Memory = std::vector<char>;

class Fuzzer {
 public:
  explicit Fuzzer(uint64_t seed) : random_(seed) {}

  int64_t refused = 0, run = 0;

  // Returns what went wrong, or null.
  const char* TryOne() {
    call = DrawCall();
    try {
      call.ImageShape(List(Between(0, 6), -1, 6, /*dimensions=*/true));
    } catch (const std::invalid_argument&) {
    }
    try {
      const Shape result = call.ResultShape();
      const auto known = [](const Shape& shape) { return Product(shape) != kUnknown; };
      if (!known(call.image) || !known(call.SecondShape())) {
        return nullptr;
      }
      if (call.ImageShape(result) != call.image) return "the adjoint has another shape";
      return Max(Product(result), Product(call.image)) <= kMaxElementsRun ? Run(result) : nullptr;
    } catch (const std::invalid_argument&) {
      ++refused;
      return nullptr;
    }
  }

  Call call;

 private:
  int64_t Between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  bool OneIn(int n) { return random_() % n == 0; }

  // Of glimpses or crops. The GPU sorts them if they are many.
  int64_t Count() { return Between(0, OneIn(3) ? 40 : 3); }

  int64_t Number(int64_t low, int64_t high) {
    if (!OneIn(25)) return Between(low, OneIn(12) ? 12 * high : high);
    constexpr int64_t kEdges[] = {0,         0,         1 << 24,   1 << 28,   1 << 30,
                                  1LL << 31, 1LL << 32, 1LL << 40, 1LL << 62, INT64_MAX - 2};
    const int64_t edge = kEdges[random_() % std::size(kEdges)] + Between(-2, 2);
    return OneIn(3) ? -edge - 1 : edge;
  }

  Shape List(int64_t count, int64_t low, int64_t high, bool dimensions = false) {
    Shape values(OneIn(60) ? Between(0, 9) : count);
    for (int64_t& value : values)
      value = dimensions ? Max(Number(low, high), kUnknown) : Number(low, high);
    return values;
  }

  Call DrawCall() {
    Call drawn{static_cast<Family>(Between(0, 5)),
               static_cast<Pass>(Between(0, 1)),
               {static_cast<Scalar>(Between(0, 7))},
               OneIn(2),
               {},
               {}};
    if (drawn.element.scalar >= Scalar::kFloat && OneIn(3)) drawn.element.parts = 2;
    const int64_t axes =
        drawn.family == Family::kGlimpse ? 2 : Between(drawn.family == Family::kResize ? 2 : 1, 3);
    const int64_t rank = drawn.family == Family::kPad ? Between(0, 8) : axes + 2;
    drawn.image = List(rank, 1, rank > 5 ? 2 : rank > 4 ? 4 : 6, /*dimensions=*/true);
    if (drawn.family == Family::kPad) {
      const int64_t pairs = Between(0, Max<int64_t>(rank - 2 * drawn.channels_last, 0));
      Shape modes(OneIn(2) ? 1 : pairs);
      for (int64_t& mode : modes) mode = Between(0, 4);
      drawn.arguments = {List(2 * pairs, -1, pairs > 3 ? 1 : 5), modes, {OneIn(2), OneIn(6)}};
    } else if (drawn.family == Family::kResize) {
      drawn.arguments = {List(axes, 1, 9), {Between(3, 5)}};
    } else if (drawn.family == Family::kLocal) {
      const bool inside = OneIn(3);
      drawn.element = {static_cast<Scalar>(Between(4, 7))};
      drawn.arguments = {List(axes, 1, axes < 3 ? 4 : 2),
                         List(axes, 1, inside ? 1 : 3),
                         List(axes, 1, 2),
                         List(2 * axes, 0, 2),
                         {OneIn(2)},
                         List(axes, 1, 2),
                         {inside, Number(1, 2)}};
      if (OneIn(3)) drawn.pass = Pass::kSecondGrad;
    } else if (drawn.family == Family::kPatches) {
      drawn.arguments = {
          List(axes, 1, 2), List(axes, 1, 4), List(axes, 1, 2), List(2 * axes, 0, 2), {OneIn(4)}};
      if (drawn.element.is_float() && OneIn(3)) drawn.pass = static_cast<Pass>(Between(2, 3));
      if (drawn.element.is_float() && OneIn(8)) drawn.pass = Pass::kShares;
    } else if (drawn.family == Family::kCrops) {
      const bool indexed = OneIn(2);
      Shape corners = {indexed || drawn.image.empty() ? Count() : drawn.image[0], axes + indexed};
      if (!indexed && OneIn(2)) corners.insert(corners.begin() + 1, Count());
      if (OneIn(30)) corners = List(2, 0, 3, /*dimensions=*/true);
      drawn.arguments = {List(axes, 1, 4), corners, List(axes, 0, 1), {indexed}};
      const int last_pass = drawn.element.scalar >= Scalar::kFloat ? 3 : 2;
      drawn.pass = static_cast<Pass>(drawn.element.is_float() ? Between(0, last_pass) : 0);
    } else {
      Shape offsets = {drawn.image.empty() ? 1 : drawn.image[0], 2};
      if (OneIn(2)) offsets.insert(offsets.begin() + 1, Count());
      if (OneIn(30)) offsets = List(2, 0, 3, /*dimensions=*/true);
      const bool floats = drawn.element.is_float(), bilinear = OneIn(floats ? 2 : 30);
      drawn.arguments = {List(2, 1, 6),
                         offsets,
                         List(2, 0, bilinear),
                         {OneIn(2), OneIn(2), bilinear, floats || OneIn(30) ? Between(0, 2) : 0}};
      if (!floats) drawn.pass = Pass::kForward;
      if (bilinear && OneIn(3)) drawn.pass = Pass::kSecondGrad;
    }
    return drawn;
  }

  // Small whole numbers, so that sums are exact in any order. AddCrops rounds after each term.
  Memory Values(int64_t count, Scalar scalar) {
    const bool rounds = call.family == Family::kCrops && call.pass == Pass::kBlend;
    const int kinds = rounds && call.element.scalar < Scalar::kFloat ? 2 : 8;
    Memory memory(count * Element{scalar}.bytes());
    VisitScalar(scalar, [&](auto value) {
      using T = decltype(value);
      T* values = reinterpret_cast<T*>(memory.data());
      for (int64_t i = 0; i < count; ++i) values[i] = Narrow<T>(random_() % kinds);
    });
    return memory;
  }

  std::vector<float> Offsets(int64_t count) {
    using Limits = std::numeric_limits<float>;
    const float wild[] = {
        Limits::quiet_NaN(), Limits::infinity(), Limits::max(), 0x1p31f, 0x1p63f, 1e-40f};
    std::vector<float> offsets(count);
    for (float& offset : offsets) {
      offset = (OneIn(6) ? wild[random_() % std::size(wild)] : Between(0, 40) / 8.0f) *
               (OneIn(4) ? -1 : 1);
    }
    return offsets;
  }

  const char* Run(const Shape& result_shape) {
    const Element element = call.element;
    const bool glimpse = call.family == Family::kGlimpse;
    const bool crops = call.family == Family::kCrops;
    const int64_t seconds = Product(call.SecondShape());
    if (seconds > kMaxElementsRun) return nullptr;
    Memory image = Values(Product(call.image) * element.parts, element.scalar);
    Memory result = Values(Product(result_shape) * element.parts, element.scalar);
    Memory extra;
    if ((call.family == Family::kPad || crops) && OneIn(2))
      extra = Values(element.parts, element.scalar);
    if ((call.pass == Pass::kBlend || call.pass == Pass::kBlendMean) && !result.empty() &&
        OneIn(2)) {
      extra = Values(Product(call.arguments[0]), Max(element.scalar, Scalar::kFloat));
    }
    if (call.family == Family::kLocal) extra = Values(seconds, element.scalar);
    const std::vector<float> offsets = Offsets(glimpse ? seconds : 0);
    Memory second_grad(seconds * (glimpse ? sizeof(float) : element.bytes()));
    Shape seed(crops ? seconds : 2);
    for (int64_t& value : seed) value = Number(-2, 4);
    const bool in_place = crops && call.pass >= Pass::kBlend;
    if (in_place && Product(call.arguments[0]) > kMaxElementsRun) return nullptr;
    if (in_place) extra = Values(Product(call.arguments[0]), element.real().scalar);
    const Memory total = image;
    const Buffers buffers{image.data(),   result.data(), extra.empty() ? nullptr : extra.data(),
                          offsets.data(), seed.data(),   second_grad.data()};
    const bool gathers = call.pass == Pass::kForward || call.pass == Pass::kShares;
    Memory& output = gathers ? result : call.pass == Pass::kSecondGrad ? second_grad : image;
    const auto run_on = [&](const Kernels& kernels, char poison) {
      std::fill(output.begin(), output.end(), poison);
      if (in_place) std::copy(total.begin(), total.end(), output.begin());
      call.Run(kernels, buffers);
      return output;
    };

    const auto& isas = cpu::SupportedIsas();
    const ThreadPerTask pool(OneIn(4) ? Between(2, 4) : 1);
    const cpu::CpuKernels cpu(
        pool, isas[random_() % isas.size()],
        static_cast<cpu::Method>(Between(0, static_cast<int>(cpu::Method::kSweep))));
    Memory scratch;
    const auto allocate = [&](int64_t bytes) { return (scratch = Memory(bytes, 0x77)).data(); };
    const cuda::CudaKernels cuda(nullptr, allocate, OneIn(3));
    const Memory on_cpu = run_on(cpu, 0x55), on_cuda = run_on(cuda, 0x33);
    ++run;
    if (!glimpse || !call.arguments[3][2])
      return on_cpu == on_cuda ? nullptr : "the CPU and CUDA differ";
    // Bilinear sums are not exact, so each device is compared with itself.
    const bool written =
        on_cpu == run_on(cpu::CpuKernels(pool, isas.back()), 0x33) && on_cuda == run_on(cuda, 0x55);
    return written ? nullptr : "two runs differ";
  }

  std::mt19937_64 random_;
};

}  // namespace
}  // namespace imgops::testing

int main(int argc, char** argv) {
  using imgops::operator<<;
  const int64_t cases = argc > 1 ? std::atoll(argv[1]) : 20000;
  imgops::testing::Fuzzer fuzzer(argc > 2 ? std::atoll(argv[2]) : 0);
  std::chrono::duration<double> slowest{};
  for (int64_t i = 0; i < cases; ++i) {
    const auto started = std::chrono::steady_clock::now();
    if (const char* problem = fuzzer.TryOne()) {
      const auto& call = fuzzer.call;
      std::cerr << "case " << i << ": " << problem << "\nfamily " << int(call.family) << ", pass "
                << int(call.pass) << ", scalar " << int(call.element.scalar) << " x "
                << call.element.parts << ", channels_last " << call.channels_last << ", image "
                << call.image;
      for (const auto& list : call.arguments) std::cerr << ", " << list;
      std::cerr << "\n";
      return 1;
    }
    slowest = std::max<std::chrono::duration<double>>(slowest,
                                                      std::chrono::steady_clock::now() - started);
  }
  std::cout << cases << " cases: " << fuzzer.run << " ran, " << fuzzer.refused
            << " were refused, and the rest had only their shapes checked. The slowest took "
            << slowest.count() << " s.\n";
}
