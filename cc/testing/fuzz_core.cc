// Feeds the ops and their shape rules hostile arguments. Build it with sanitizers.
//
//   fuzz_core CASES [SEED]
//
// A call must be refused with std::invalid_argument, or else write its whole output, the same on
// the CPU and in the CUDA kernels' host build. Buffers have no spare bytes.
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <limits>
#include <list>

#include "cc/cpu/cpu_kernels.h"
#include "cc/cuda/cuda_kernels.h"
#include "cc/testing/drawn_call.h"
#include "cc/testing/thread_per_task.h"

namespace imgops::testing {
namespace {

// Larger valid calls are checked only for their shapes.
constexpr int64_t kMaxElementsRun = 4000;

using Memory = std::vector<char>;
struct TooLargeToRun {};

// Each operator draws its attributes, checks that its shape rules lead there and back, and runs
// one of its ops. A fault is a std::runtime_error.
class Case : public DrawnCall {
 public:
  using DrawnCall::DrawnCall;

  void Run() {
    element = {static_cast<Scalar>(Between(0, 7))};
    if (element.scalar >= Scalar::kFloat && OneIn(3)) element.parts = 2;
    Set("channels_last", channels_last_ = OneIn(2));
    (this->*Among({&Case::Pad, &Case::Resize, &Case::Patches, &Case::Local, &Case::Crops,
                   &Case::Glimpse}))();
  }

  Element element = {};
  Shape image;

 private:
  void Pad() {
    const int64_t rank = Between(0, 8),
                  pairs = Between(0, Max<int64_t>(rank - 2 * channels_last_, 0));
    DrawImage(rank);
    std::vector<const char*> modes(OneIn(2) ? 1 : pairs);
    for (auto& mode : modes) mode = Among({"constant", "edge", "reflect", "symmetric", "circular"});
    const Shape paddings = List(2 * pairs, -1, pairs > 3 ? 1 : 5);
    Set("modes", modes), Set("paddings", paddings);
    Set("contiguous", OneIn(2)), Set("strict", OneIn(6));
    const auto spec = Read<PadSpec>();
    const Shape result = ThereAndBack([&] { return spec.OutputShape(image, paddings); },
                                      [&](const Shape& y) { return spec.ImageShape(y, paddings); });
    if (OneIn(2)) return Compare("PadGrad", {Values(result)});
    Compare("Pad", {Values(image), {}, Values({Between(0, 1)})});
  }

  void Resize() {
    const int64_t axes = Between(2, 3);
    DrawImage(axes + 2);
    const Shape size = List(axes, 1, 9);
    Set("sampling", std::vector{Among({"floor", "align_corners", "half_pixel"})});
    const auto spec = Read<ResizeSpec>();
    const Shape sides = Sides(image.size() == 5 ? 3 : 2);
    const Shape result = ThereAndBack([&] { return spec.OutputShape(image, size); },
                                      [&](const Shape& y) { return spec.OutputShape(y, sides); });
    if (OneIn(2)) return Set("size", sides), Compare("ResizeNearestGrad", {Values(result)});
    Set("size", size), Set("scale", Shape{}), Compare("ResizeNearest", {Values(image)});
  }

  void Patches() {
    const int64_t axes = Between(1, 3);
    DrawWindows(axes, /*most_taps=*/2, /*most_stride=*/4);
    const auto spec = Read<PatchSpec>();
    const Shape sides = Sides(image.size() - 2);
    const Shape result = ThereAndBack([&] { return spec.ColumnsShape(image); },
                                      [&](const Shape& y) { return spec.ImageShape(y, sides); });
    const auto blends = [&] { return OneIn(element.is_float() ? 4 : 30); };
    if (OneIn(2)) return Set("shares", blends()), Compare("Im2Col", {Values(image)});
    Set("output_size", sides), Set("allow_empty", 1);
    Set("mean", blends()), Set("weighted", blends());
    Compare("Fold", {Values(result), {}, Values(spec.kernel, element.real())});
  }

  void Local() {
    const int64_t axes = Between(1, 3), inside = OneIn(3);
    element = {static_cast<Scalar>(Between(4, 7))};
    DrawWindows(axes, axes < 3 ? 4 : 2, inside ? 1 : 3);
    Set("upsample", List(axes, 1, 2)), Set("inside", inside), Set("groups", Number(1, 2));
    const auto spec = Read<LocalSpec>();
    const Shape sides = Sides(image.size() - 2);
    const Shape result = ThereAndBack([&] { return spec.ShapeOf(LocalTensor::kValues, image); },
                                      [&](const Shape& y) { return spec.ImageShape(y, sides); });
    const Tensor weights = Values(spec.ShapeOf(LocalTensor::kWeights, image));
    if (OneIn(3)) return Compare("LocalCorrelation", {Values(result), Values(image)});
    if (OneIn(2)) return Compare("LocalFilter", {Values(image), weights});
    Set("image_size", sides), Compare("LocalSpread", {Values(result), weights});
  }

  void Crops() {
    const int64_t axes = Between(1, 3), indexed = OneIn(2);
    DrawImage(axes + 2);
    const Shape places = PlacesShape(axes, indexed);
    const CropSpec spec{List(axes, 1, 4), indexed != 0, channels_last_};
    Shape sides = Sides(image.size() - 2);
    if (indexed && !image.empty()) sides.insert(sides.begin(), image[0]);
    Set("indexed", indexed), Set("size", spec.size), Set("image_size", sides);
    Set("margin", List(axes, 0, 1)), Set("in_place", 0);
    const Shape result =
        ThereAndBack([&] { return spec.CropsShape(image, places); },
                     [&](const Shape& y) { return spec.ImageShape(y, places, sides); });
    const Tensor corners = Integers(places);
    if (!element.is_float() || OneIn(4))
      return Compare("Crops", {Values(image), corners, {}, Values({Between(0, 1)})});
    if (!indexed || OneIn(3)) return Compare("CropsGrad", {Values(result), corners});
    if (element.scalar < Scalar::kFloat) kinds_ = 2;  // AddCrops rounds after each term
    Compare(Among({"AddCrops", "DivideByCover"}),
            {Values(image), corners, Values(spec.size, element.real()), {}, Values(result)});
  }

  void Glimpse() {
    DrawImage(4);
    const Shape places = PlacesShape(2, /*indexed=*/false), sides = Sides(2);
    const bool floats = element.is_float(), bilinear = OneIn(floats ? 2 : 30);
    Set("size", List(2, 1, 6)), Set("derivative", List(2, 0, bilinear)), Set("image_size", sides);
    Set("centered", OneIn(2)), Set("normalized", OneIn(2)), Set("bilinear", bilinear);
    Set("noise",
        std::vector{floats || OneIn(30) ? Among({"zero", "uniform", "gaussian"}) : "zero"});
    const auto spec = Read<GlimpseSpec>();
    const Shape result =
        ThereAndBack([&] { return spec.OutputShape(image, places); },
                     [&](const Shape& y) { return spec.ImageShape(y, places, sides); });
    const Tensor offsets = Offsets(places);
    is_exact_ = !bilinear;
    if (floats && OneIn(2)) return Compare("GlimpseGrad", {Values(result), offsets});
    Compare(bilinear && OneIn(2) ? "GlimpseOffsetsGrad" : "Glimpse",
            {Values(image), offsets, Integers({2}), Values(result)});
  }

  int64_t Number(int64_t low, int64_t high) {
    if (!OneIn(25)) return Between(low, OneIn(12) ? 12 * high : high);
    const int64_t edge = Among<int64_t>({0, 0, 1 << 24, 1 << 28, 1 << 30, 1LL << 31, 1LL << 32,
                                         1LL << 40, 1LL << 62, INT64_MAX - 2}) +
                         Between(-2, 2);
    return OneIn(3) ? -edge - 1 : edge;
  }

  Shape List(int64_t count, int64_t low, int64_t high, bool dimensions = false) {
    Shape values(OneIn(60) ? Between(0, 9) : count);
    for (int64_t& value : values)
      value = dimensions ? Max(Number(low, high), kUnknown) : Number(low, high);
    return values;
  }

  void DrawImage(int64_t rank) { image = List(rank, 1, rank > 5 ? 2 : rank > 4 ? 4 : 6, true); }

  void DrawWindows(int64_t axes, int64_t most_taps, int64_t most_stride) {
    DrawImage(axes + 2);
    Set("ksizes", List(axes, 1, most_taps)), Set("strides", List(axes, 1, most_stride));
    Set("dilations", List(axes, 1, 2)), Set("pads", List(2 * axes, 0, 2)), Set("same", OneIn(3));
  }

  // Of offsets or corners. The GPU sorts them if they are many.
  Shape PlacesShape(int64_t axes, bool indexed) {
    const int64_t count = Between(0, OneIn(3) ? 40 : 3), batch = image.empty() ? 1 : image[0];
    if (OneIn(30)) return List(2, 0, 3, /*dimensions=*/true);
    return indexed    ? Shape{count, axes + 1}
           : OneIn(2) ? Shape{batch, count, axes}
                      : Shape{batch, axes};
  }

  // The last spatial sizes of the image, as far as it has them.
  Shape Sides(size_t count) const {
    if (image.size() < 3) return {};
    const auto end = image.end() - channels_last_;
    return Shape(end - Min(count, image.size() - 1), end);
  }

  template <class Spec>
  Spec Read() const {
    Spec spec;
    ReadSpec(TextAttributes(attributes), &spec);
    return spec;
  }

  // Returns the result's shape. Shape inference gives these rules unknown sizes too.
  template <class There, class Back>
  Shape ThereAndBack(const There& there, const Back& back) {
    try {
      back(List(Between(0, 6), -1, 6, /*dimensions=*/true));
    } catch (const std::invalid_argument&) {
    }
    const Shape result = there();
    if (Product(image) == kUnknown || Product(result) == kUnknown) throw TooLargeToRun{};
    if (back(result) != image) throw std::runtime_error("the adjoint has another shape");
    return result;
  }

  template <class T, class Draw>
  Tensor Filled(const Shape& shape, Element kind, const Draw& draw) {
    T* const values = reinterpret_cast<T*>(memory_.emplace_back(BytesOf(shape, kind)).data());
    for (int64_t i = 0; i < Product(shape) * kind.parts; ++i) values[i] = draw();
    return {values, kind, shape};
  }

  static int64_t BytesOf(const Shape& shape, Element kind) {
    if (Product(shape) == kUnknown || Product(shape) > kMaxElementsRun) throw TooLargeToRun{};
    return Product(shape) * kind.bytes();
  }

  // Small whole numbers, so that sums are exact in any order.
  Tensor Values(const Shape& shape, std::optional<Element> other = {}) {
    const Element kind = other.value_or(element);
    Tensor tensor;
    VisitScalar(kind.scalar, [&](auto value) {
      using T = decltype(value);
      tensor = Filled<T>(shape, kind, [&] { return Narrow<T>(random_() % kinds_); });
    });
    return tensor;
  }

  Tensor Integers(const Shape& shape) {
    return Filled<int64_t>(shape, {Scalar::kUint64}, [&] { return Number(-2, 4); });
  }

  Tensor Offsets(const Shape& shape) {
    return Filled<float>(shape, {Scalar::kFloat}, [&] {
      const float wild = Among<float>(
          {NAN, INFINITY, std::numeric_limits<float>::max(), 0x1p31f, 0x1p63f, 1e-40f});
      return (OneIn(6) ? wild : Between(0, 40) / 8.0f) * (OneIn(4) ? -1 : 1);
    });
  }

  void Compare(const char* op, const std::vector<Tensor>& inputs) {
    attributes += std::string(" op=Imgops>") + op;
    const auto run_on = [&](const Kernels& kernels, char poison) {
      Memory output;
      OperationCall(attributes, inputs, kernels, [&](const Shape& shape, Element kind) {
        return (output = Memory(BytesOf(shape, kind), poison)).data();
      }).Run();
      return output;
    };
    const auto& isas = cpu::SupportedIsas();
    const ThreadPerTask pool(OneIn(4) ? Between(2, 4) : 1);
    const auto method = static_cast<cpu::Method>(Between(0, int(cpu::Method::kSweep)));
    const cpu::CpuKernels cpu(pool, isas[random_() % isas.size()], method);
    Memory scratch;
    const auto allocate = [&](int64_t bytes) { return (scratch = Memory(bytes, 0x77)).data(); };
    const cuda::CudaKernels cuda(nullptr, allocate, OneIn(3));
    const Memory on_cpu = run_on(cpu, 0x55), on_cuda = run_on(cuda, 0x33);
    if (is_exact_ && on_cpu != on_cuda) throw std::runtime_error("the CPU and CUDA differ");
    // Otherwise each device is compared with itself.
    if (!is_exact_ && (on_cpu != run_on(cpu::CpuKernels(pool, isas.back()), 0x33) ||
                       on_cuda != run_on(cuda, 0x55))) {
      throw std::runtime_error("two runs differ");
    }
  }

  bool channels_last_ = false, is_exact_ = true;
  int kinds_ = 8;  // of values
  std::list<Memory> memory_;
};

}  // namespace
}  // namespace imgops::testing

int main(int argc, char** argv) {
  using imgops::operator<<;
  const int64_t cases = argc > 1 ? std::atoll(argv[1]) : 20000,
                seed = argc > 2 ? std::atoll(argv[2]) : 0;
  int64_t ran = 0, refused = 0;
  std::chrono::duration<double> slowest{};
  for (int64_t i = 0; i < cases; ++i) {
    const auto started = std::chrono::steady_clock::now();
    imgops::testing::Case drawn(seed << 32 | i);
    try {
      drawn.Run(), ++ran;
    } catch (const imgops::testing::TooLargeToRun&) {
    } catch (const std::invalid_argument&) {
      ++refused;
    } catch (const std::runtime_error& fault) {
      std::cerr << "case " << i << ": " << fault.what() << "\nscalar " << int(drawn.element.scalar)
                << " x " << drawn.element.parts << ", image " << drawn.image << ","
                << drawn.attributes << "\n";
      return 1;
    }
    slowest = std::max<std::chrono::duration<double>>(slowest,
                                                      std::chrono::steady_clock::now() - started);
  }
  std::cout << cases << " cases: " << ran << " ran, " << refused
            << " were refused, and the rest had only their shapes checked. The slowest took "
            << slowest.count() << " s.\n";
  return ran < cases / 5;  // refusals alone would prove nothing
}
