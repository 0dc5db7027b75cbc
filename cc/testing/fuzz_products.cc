// Draws valid calls of the ops that multiply, with real values. Build it with sanitizers.
//
//   fuzz_products CASES [SEED]
//
// The CPU's kernels and the CUDA kernels, on a GPU or built for the host, must agree within
// rounding, and be NaN in the same places. Buffers have no spare bytes.
#include <cmath>
#include <iostream>
#include <memory>

#include "cc/cpu/cpu_kernels.h"
#include "cc/cuda/cuda_kernels.h"
#include "cc/testing/drawn_call.h"
#include "cc/testing/thread_per_task.h"

#ifdef __CUDACC__
#include <cuda_runtime.h>
#endif

namespace imgops::testing {
namespace {

// Memory that both devices reach.
#ifdef __CUDACC__
std::shared_ptr<void> SharedBytes(int64_t bytes) {
  void* data;
  Require(!cudaMallocManaged(&data, Max<int64_t>(bytes, 1)), "out of memory");
  return {data, cudaFree};
}
void WaitForDevice() { Require(!cudaDeviceSynchronize(), "a kernel failed"); }
#else
std::shared_ptr<void> SharedBytes(int64_t bytes) { return {malloc(bytes), free}; }
void WaitForDevice() {}
#endif

class Case : public DrawnCall {
 public:
  using DrawnCall::DrawnCall;

  // Returns whether the two devices agree.
  bool Passes() { return (OneIn(12) ? Attention() : OneIn(2) ? Local() : Sampling()), agrees_; }

 private:
  void* Allocate(int64_t bytes) {
    return memset(memory_.emplace_back(SharedBytes(bytes)).get(), 0x77, bytes);
  }

  template <class Draw>
  Tensor Filled(const Shape& shape, Scalar scalar, const Draw& draw) {
    void* const data = Allocate(Product(shape) * Element{scalar}.bytes());
    VisitFloat(scalar, [&](auto kind) {
      using T = decltype(kind);
      for (int64_t i = 0; i < Product(shape); ++i) static_cast<T*>(data)[i] = Narrow<T>(draw());
    });
    return {data, {scalar}, shape};
  }
  // With `wild`, a few are NaN.
  Tensor Values(const Shape& shape, Scalar scalar, bool wild = false) {
    const int rarity = Product(shape) / 2 + 2;
    return Filled(shape, scalar, [&] {
      return wild && OneIn(rarity) ? NAN : std::uniform_real_distribution(-1.0, 1.0)(random_);
    });
  }

  std::vector<Tensor> Run(const char* op, const std::vector<Tensor>& inputs,
                          const Kernels& kernels) {
    std::vector<Tensor> outputs;
    OperationCall(std::string("op=Imgops>") + op + attributes, inputs, kernels,
                  [&](const Shape& shape, Element element) {
                    void* const data = Allocate(Product(shape) * element.bytes());
                    return outputs.push_back({data, element, shape}), data;
                  })
        .Run();
    WaitForDevice();
    return outputs;
  }

  std::vector<Tensor> Compare(const char* op, const std::vector<Tensor>& inputs) {
    const auto& isas = cpu::SupportedIsas();
    const ThreadPerTask pool(OneIn(4) ? 3 : 1);
    const auto expected = Run(op, inputs, cpu::CpuKernels(pool, isas[random_() % isas.size()]));
    const auto found = Run(
        op, inputs, cuda::CudaKernels(nullptr, [&](int64_t n) { return Allocate(n); }, OneIn(8)));
    const Scalar scalar = inputs[0].element.scalar;
    const double tolerance = scalar == Scalar::kBFloat16 ? 2e-2
                             : scalar == Scalar::kHalf   ? 3e-3
                                                         : 2e-5;
    for (size_t i = 0; i < found.size(); ++i) {
      VisitFloat(found[i].element.scalar, [&](auto kind) {
        const auto at = [&](const Tensor& t, int64_t n) -> double {
          return Widen(static_cast<const decltype(kind)*>(t.data)[n]);
        };
        double largest = 1;
        for (int64_t n = 0; n < Product(found[i].shape); ++n)
          largest = fmax(largest, fabs(at(expected[i], n)));
        for (int64_t n = 0; n < Product(found[i].shape); ++n) {
          const double a = at(found[i], n), b = at(expected[i], n);
          if (fabs(a - b) <= tolerance * largest || (std::isnan(a) && std::isnan(b))) continue;
          std::cerr << op << " of " << inputs[0].shape << ", scalar " << int(scalar) << ": value "
                    << n << " of output " << i << " is " << a << ", not " << b << "\n";
          agrees_ = false;
          return;
        }
      });
    }
    return expected;
  }

  void Local() {
    const bool inside = OneIn(3), last = !OneIn(4), wild = OneIn(3);
    const int64_t groups = Among({1, 1, 2, 3}), depth = Among({1, 3, 4, 11, 16, 32, 40, 64, 132});
    LocalSpec spec{{{}, {1, 1}, {}, {}, false, last}, inside, groups, {}};
    Shape size;
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t taps = Between(1, 9), dilation = Among({1, 1, 1, 2, 3}),
                    span = (taps - 1) * dilation;
      const int64_t before = inside ? 0 : Between(0, span + 1),
                    after = inside ? 0 : Between(0, span + 1);
      spec.windows.kernel.push_back(taps), spec.windows.dilations.push_back(dilation);
      spec.windows.pads.push_back(before), spec.windows.pads.push_back(after);
      spec.upsample.push_back(Among({1, 1, 1, 2, 3}));
      const int64_t least = inside ? taps * dilation : Max<int64_t>(span + 1 - before - after, 1);
      size.push_back(least + Between(0, axis && depth < 40 && OneIn(4) ? 70 : 9));
    }
    const int64_t images = Between(1, 2);
    const Shape image = last ? Shape{images, size[0], size[1], groups * depth}
                             : Shape{images, groups * depth, size[0], size[1]};
    const Shape values_shape = spec.ShapeOf(LocalTensor::kValues, image);
    if (Product(values_shape) * Product(spec.windows.kernel) > 1'000'000) return Local();
    Set("ksizes", spec.windows.kernel), Set("strides", spec.windows.strides),
        Set("pads", spec.windows.pads);
    Set("dilations", spec.windows.dilations), Set("upsample", spec.upsample),
        Set("image_size", size);
    Set("same", 0), Set("channels_last", last), Set("inside", inside), Set("groups", groups);
    const Scalar scalar = Among({Scalar::kHalf, Scalar::kBFloat16, Scalar::kFloat});
    const Tensor x = Values(image, scalar, wild), values = Values(values_shape, scalar, wild);
    const Tensor weights = Values(spec.ShapeOf(LocalTensor::kWeights, image), scalar, wild);
    Compare("LocalCorrelation", {values, x}), Compare("LocalFilter", {x, weights}),
        Compare("LocalSpread", {values, weights});
  }

  void Attention() {
    const int64_t heads = Between(1, 2), depth = Among({32, 32, 32, 64, 128}),
                  most = depth > 32 ? 6 : 12;
    const Shape kernel{Between(1, 7), OneIn(3) ? Between(8, 19) : Between(1, 7)};
    const Shape image{OneIn(30) ? 0 : Between(1, 2), Between(1, most), Between(1, 2 * most),
                      heads * depth};
    Set("ksizes", kernel), Set("dilations", Shape{Among({1, 1, 2}), Among({1, 1, 3})}),
        Set("heads", heads);
    Set("scale", std::vector{0.4});
    const Scalar scalar = Among({Scalar::kHalf, Scalar::kBFloat16});
    const Shape table = OneIn(3) ? Shape{0} : Shape{heads, 2 * kernel[0] - 1, 2 * kernel[1] - 1};
    std::vector inputs{Values(image, scalar), Values(image, scalar), Values(image, scalar),
                       Values(table, Scalar::kFloat), Tensor{}};
    for (const Tensor& output : Compare("NeighborhoodAttention", inputs)) inputs.push_back(output);
    inputs.push_back(Values(image, scalar));
    Compare("NeighborhoodAttentionGrad", inputs);
  }

  void Sampling() {
    const int64_t rank = Among({1, 2, 2, 2, 3}), images = Between(1, 3);
    const std::string coordinates =
        Among<const char*>({"pixels", "pixels", "flow", "grid", "aligned_grid"});
    const bool weighted = coordinates == "pixels" && OneIn(2), is_grid = coordinates.back() == 'd';
    const int64_t groups = weighted ? Between(1, 3) : 1,
                  channels = groups * Among({0, 1, 2, 3, 4, 7, 16, 24, 70, 132});
    Shape size, points{images};
    std::vector<const char*> modes;
    for (int axis = 0; axis < rank; ++axis) {
      size.push_back(Between(1, 6)), points.push_back(Between(OneIn(20) ? 0 : 1, rank == 1   ? 200
                                                                                 : rank == 2 ? 9
                                                                                             : 3));
      modes.push_back(Among({"constant", "constant", "edge", "reflect", "symmetric", "circular"}));
    }
    Shape result = points, image = size;
    result.push_back(channels), image.insert(image.begin(), images), image.push_back(channels);
    if (weighted)
      points.push_back(groups),
          points.push_back(OneIn(25) && rank > 1 ? Between(15, 270) : Between(0, 5));
    const Scalar scalar =
        Among({Scalar::kHalf, Scalar::kBFloat16, Scalar::kFloat, Scalar::kFloat, Scalar::kDouble});
    const Tensor weights = Values(weighted ? points : Shape{0}, scalar);
    points.push_back(rank);
    const Tensor places = Filled(points, OneIn(5) ? Scalar::kDouble : Scalar::kFloat, [&] {
      const double usual =
          (OneIn(3) ? Between(-12, 24) / 2.0 : Between(-900, 1500) / 97.0) / (is_grid ? 4 : 1);
      return OneIn(15)
                 ? Among<double>({NAN, INFINITY, 1e30, 3e9, 0x1p31, 0x1p29, 3e38}) * Among({-1, 1})
                 : usual;
    });
    Set("modes", modes), Set("weighted", weighted), Set("coordinates", std::vector{coordinates}),
        Set("image_size", size);
    Set("interpolation", std::vector{Among({"nearest", "bilinear", "bilinear", "bicubic"})});
    const Tensor x = Values(image, scalar, OneIn(4)), dy = Values(result, scalar),
                 fill = Values({Between(0, 1)}, scalar);
    Compare("Sample", {x, places, weights, fill}), Compare("SampleGrad", {dy, places, weights});
    Compare("SamplePointsGrad", {x, places, weights, fill, dy});
  }

  std::vector<std::shared_ptr<void>> memory_;
  bool agrees_ = true;
};

}  // namespace
}  // namespace imgops::testing

int main(int argc, char** argv) {
  const int64_t cases = argc > 1 ? std::atoll(argv[1]) : 300,
                seed = argc > 2 ? std::atoll(argv[2]) : 0;
  for (int64_t i = 0; i < cases; ++i) {
    imgops::testing::Case drawn(seed << 32 | i);
    if (!drawn.Passes()) return std::cerr << "case " << i << ":" << drawn.attributes << "\n", 1;
  }
  std::cout << cases << " cases agree.\n";
}
