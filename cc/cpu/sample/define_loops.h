// The three passes of sampling over the links of a block, with vectors along a group's channels.
#pragma once

#include "cc/cpu/sample/links.h"
#include "cc/cpu/simd/lanes.h"

IMGOPS_ISA_BEGIN

// Some channels of a pixel: kVectors whole vectors, or with 0 a part of one.
template <class Real, int kWhole>
struct Stretch {
  using V = Vector<Real>;
  static constexpr int kVectors = Max(kWhole, 1), kLanes = kLanesOf<V>;
  int64_t first;
  int count;

  template <class T>
  IMGOPS_INLINE V Read(const T* pixel, int v) const {
    return ReadValues(pixel + first + v * kLanes, kWhole ? kLanes : count);
  }
  template <class T>
  IMGOPS_INLINE void Write(T* pixel, int v, V values) const {
    WriteValues(pixel + first + v * kLanes, values, kWhole ? kLanes : count);
  }
};

// All of up to four channels. Unlike masked loads, these pieces need not wait for a store.
template <int kCount>
struct FewFloats {
  using V = Vector<float, 16>;
  static constexpr int kVectors = 1;

  IMGOPS_INLINE V Read(const float* pixel, int) const {
    if constexpr (kCount == 4) return Load<V>(pixel);
    if constexpr (kCount == 1) return V{*pixel};
    V values = (V)Vector<double, 16>{Load<double>(pixel)};
    if constexpr (kCount == 3) values[2] = pixel[2];
    return values;
  }
  IMGOPS_INLINE void Write(float* pixel, int, V values) const {
    if constexpr (kCount == 4) Store(pixel, values);
    if constexpr (kCount / 2 == 1) Store(pixel, ((Vector<double, 16>)values)[0]);
    if constexpr (kCount % 2 == 1) pixel[kCount - 1] = values[kCount - 1];
  }
};

// A part of a narrow vector, which crosses fewer cache lines than one of the widest.
template <int kBytes>
struct SomeFloats {
  using V = Vector<float, kBytes>;
  static constexpr int kVectors = 1;
  int bytes;

  IMGOPS_INLINE V Read(const float* pixel, int) const {
    return LoadPart<V>(reinterpret_cast<const char*>(pixel), bytes);
  }
  IMGOPS_INLINE void Write(float* pixel, int, V values) const {
    StorePart(reinterpret_cast<char*>(pixel), values, bytes);
  }
};

template <class T>
class SampleWorker {
  using Real = Accumulator<T>;

 public:
  explicit SampleWorker(const SamplePlan& plan)
      : plan_(plan),
        call_(plan.call),
        group_bytes_(call_.depth * call_.element.bytes()),
        links_(plan),
        own_(2, plan.block_items * call_.count),
        spare_(2 * CeilDiv<int64_t>(call_.depth * Max<int>(call_.element.bytes(), sizeof(Real)),
                                    sizeof(Real))) {
    for (int64_t i = 0; call_.fill && i < group_bytes_; i += call_.element.bytes()) {
      memcpy(reinterpret_cast<char*>(spare_.data()) + i, call_.fill, call_.element.bytes());
    }
  }

  void Run(WorkQueue& queue) {
    queue.ForEach([&](int64_t task) {
      const int64_t image = task / plan_.tasks, part = task % plan_.tasks;
      if (call_.pass == SamplePass::kByImage) return SumBand(image, part);
      const char* const pixels = static_cast<const char*>(call_.image) +
                                 image * call_.pixels() * call_.groups * group_bytes_;
      const Span items =
          Place(image, part * plan_.block_items, pixels, group_bytes_, {0, call_.pixels()});
      if (call_.only_moves()) return Move(items);
      if (call_.pass == SamplePass::kByPoints) return Differentiate(items);
      ForEachStretch([&](auto stretch) {
        links_.corners == 4 && call_.count == 1 ? Mix<4>(stretch, items) : Mix<0>(stretch, items);
      });
    });
  }

 private:
  // Gives the block's items, counted over all images.
  Span Place(int64_t image, int64_t first, const void* pixels, uint32_t group_bytes, Span band) {
    const int64_t begin = image * call_.items() + first;
    const Span items{begin, begin + Min(plan_.block_items, call_.items() - first)};
    const int count = items.size() * call_.count;
    if (call_.weights)
      WidenValues(own_[0], static_cast<const T*>(call_.weights) + begin * call_.count, count);
    const auto address = [](const void* data) { return reinterpret_cast<uintptr_t>(data); };
    links_.Place(
        image, first * call_.count, count, call_.weights ? own_[0] : nullptr,
        {address(pixels), address(spare_.data()), address(spare_.data() + spare_.size() / 2),
         group_bytes, int(band.begin), int(band.end)});
    return items;
  }

  template <class Visitor>
  IMGOPS_INLINE void ForEachStretch(const Visitor& visit) const {
    if constexpr (std::is_same_v<T, float>) {
      if (call_.depth == 1) return visit(FewFloats<1>{});
      if (call_.depth == 2) return visit(FewFloats<2>{});
      if constexpr (kVectorBytes > 32) {
        if (4 < call_.depth && call_.depth <= 8) return visit(SomeFloats<32>{int(group_bytes_)});
      }
      if (call_.depth == 3) return visit(FewFloats<3>{});
      if (call_.depth == 4) return visit(FewFloats<4>{});
    }
    constexpr int kLanes = kLanesOf<Vector<Real>>;
    int64_t first = 0;
    for (; first + 4 * kLanes <= call_.depth; first += 4 * kLanes)
      visit(Stretch<Real, 4>{first, 0});
    for (; first + kLanes <= call_.depth; first += kLanes) visit(Stretch<Real, 1>{first, 0});
    if (first < call_.depth) visit(Stretch<Real, 0>{first, int(call_.depth - first)});
  }

  void Move(Span items) const {
    char* to = static_cast<char*>(call_.output) + items.begin * group_bytes_;
    const uintptr_t* const from = links_.addresses[0];
    for (int64_t i = 0, bytes = group_bytes_; i < items.size(); ++i, to += bytes) {
      const char* const pixel = reinterpret_cast<const char*>(from[i]);
      bytes < kVectorBytes ? CopyPart(to, pixel, bytes) : void(memcpy(to, pixel, bytes));
    }
  }

  // With kCorners, an item has one point of so many.
  template <int kCorners, class S>
  void Mix(S stretch, Span items) const {
    using V = typename S::V;
    const uintptr_t* addresses = links_.addresses[0];
    const Real* weights = links_.weights[0];
    const int64_t pitch = links_.weights.pitch(), depth = call_.depth,
                  count = kCorners ? 1 : call_.count;
    const int64_t end = (kCorners ? kCorners : links_.corners) * pitch;
    T* to = static_cast<T*>(call_.output) + items.begin * depth;
    for (int64_t left = items.size(); left > 0; --left, to += depth) {
      V sums[S::kVectors] = {};
      for (int64_t point = 0; point < count; ++point, ++addresses, ++weights) {
        for (int64_t corner = 0, link = 0; kCorners ? corner < kCorners : link < end;
             ++corner, link += pitch) {
          const T* const pixel = reinterpret_cast<const T*>(addresses[link]);
          const V weight = weights[link] - V{};
          IMGOPS_UNROLL_ALL
          for (int v = 0; v < S::kVectors; ++v)
            sums[v] = Fma(weight, stretch.Read(pixel, v), sums[v]);
        }
      }
      IMGOPS_UNROLL_ALL
      for (int v = 0; v < S::kVectors; ++v) stretch.Write(to, v, sums[v]);
    }
  }

  template <int kCorners, class S>
  void Spread(S stretch, Span items) const {
    using V = typename S::V;
    const uintptr_t* addresses = links_.addresses[0];
    const Real* weights = links_.weights[0];
    const int64_t pitch = links_.weights.pitch(), depth = call_.depth,
                  count = kCorners ? 1 : call_.count;
    const int64_t end = (kCorners ? kCorners : links_.corners) * pitch;
    const uintptr_t outside = reinterpret_cast<uintptr_t>(spare_.data()),
                    spare_bytes = spare_.size() * sizeof(Real);
    const T* from = static_cast<const T*>(call_.dy) + items.begin * depth;
    for (int64_t left = items.size(); left > 0; --left, from += depth) {
      V dy[S::kVectors];
      IMGOPS_UNROLL_ALL
      for (int v = 0; v < S::kVectors; ++v) dy[v] = stretch.Read(from, v);
      for (int64_t point = 0; point < count; ++point, ++addresses, ++weights) {
        for (int64_t corner = 0, link = 0; kCorners ? corner < kCorners : link < end;
             ++corner, link += pitch) {
          if (addresses[link] - outside < spare_bytes) continue;
          Real* const sums = reinterpret_cast<Real*>(addresses[link]);
          const V weight = weights[link] - V{};
          IMGOPS_UNROLL_ALL
          for (int v = 0; v < S::kVectors; ++v)
            stretch.Write(sums, v, Fma(weight, dy[v], stretch.Read(sums, v)));
        }
      }
    }
  }

  void SumBand(int64_t image, int64_t part) {
    const Span band{call_.pixels() * part / plan_.tasks, call_.pixels() * (part + 1) / plan_.tasks};
    const int64_t channels = call_.groups * call_.depth, values = band.size() * channels;
    T* const output =
        static_cast<T*>(call_.output) + (image * call_.pixels() + band.begin) * channels;
    constexpr bool kIsWide = std::is_same_v<T, Real>;
    if (!kIsWide) wide_.resize(values);
    Real* const sums = kIsWide ? reinterpret_cast<Real*>(output) : wide_.data();
    std::fill_n(sums, values, Real{});
    for (int64_t first = 0; first < call_.items(); first += plan_.block_items) {
      const Span items = Place(image, first, sums, call_.depth * sizeof(Real), band);
      ForEachStretch([&](auto stretch) {
        links_.corners == 4 && call_.count == 1 ? Spread<4>(stretch, items)
                                                : Spread<0>(stretch, items);
      });
    }
    if (!kIsWide) NarrowValues(output, sums, values);
  }

  // Adds to the links' weights the dot products of their pixels with the gradient, four at a time.
  template <class S>
  void AddDots(S stretch, Span items) {
    using V = typename S::V;
    constexpr int kAtOnce = Min(4, kLanesOf<V>);
    const int64_t pitch = links_.weights.pitch(), depth = call_.depth, count = call_.count;
    for (int corner = 0; corner < links_.corners; corner += kAtOnce) {
      const int own = Min(links_.corners - corner, kAtOnce);
      const uintptr_t* addresses = links_.addresses[corner];
      Real* dots = links_.weights[corner];
      const T* from = static_cast<const T*>(call_.dy) + items.begin * depth;
      for (int64_t left = items.size(); left > 0; --left, from += depth) {
        V dy[S::kVectors];
        IMGOPS_UNROLL_ALL
        for (int v = 0; v < S::kVectors; ++v) dy[v] = stretch.Read(from, v);
        for (int64_t point = 0; point < count; ++point, ++addresses, ++dots) {
          V products[kAtOnce] = {};
          IMGOPS_UNROLL_ALL
          for (int n = 0; n < kAtOnce * S::kVectors; ++n) {
            const int k = n / S::kVectors, v = n % S::kVectors;
            if (k < own)
              products[k] =
                  Fma(dy[v], stretch.Read(reinterpret_cast<const T*>(addresses[k * pitch]), v),
                      products[k]);
          }
          const V sums = SumEach<kAtOnce>(products);
          IMGOPS_UNROLL_ALL
          for (int k = 0; k < kAtOnce; ++k) {
            if (k < own) dots[k * pitch] += sums[k];
          }
        }
      }
    }
  }

  void Differentiate(Span items) {
    const int64_t first = items.begin * call_.count;
    const int count = items.size() * call_.count;
    for (int corner = 0; corner < links_.corners; ++corner)
      std::fill_n(links_.weights[corner], count, Real{});
    ForEachStretch([&](auto stretch) { AddDots(stretch, items); });
    Real *const totals = own_[1], *const weights = own_[0];
    for (int d = kSampleAxes - call_.rank; d < kSampleAxes; ++d) {
      links_.Derive(d, count, totals);
      if (call_.weights) {
        IMGOPS_FOR_POINTS(i) totals[i] = weights[i] != 0 ? totals[i] * weights[i] : 0;
      }
      const auto write = [&, rank = call_.rank](auto* dpoints) {
        dpoints += first * rank + call_.Slot(d);
        IMGOPS_FOR_POINTS(i) dpoints[i * rank] = totals[i];
      };
      call_.has_doubles ? write(static_cast<double*>(call_.output))
                        : write(static_cast<float*>(call_.output));
    }
    if (!call_.dweights) return;
    links_.Derive(kSampleAxes, count, totals);
    NarrowValues(static_cast<T*>(call_.dweights) + first, totals, count);
  }

  const SamplePlan& plan_;
  const SampleCall& call_;
  const int64_t group_bytes_;
  Links<Real> links_;
  Table<Real> own_;          // the points' own weights, and a derivative
  std::vector<Real> spare_;  // a group of the constant, and one of zeros
  std::vector<Real> wide_;   // the sums of a band of half precision
};

void WorkOnSamples(const SamplePlan& plan, WorkQueue& queue) {
  const Scalar scalar = plan.call.only_moves() ? Scalar::kFloat : plan.call.element.scalar;
  if (scalar == Scalar::kHalf) SampleWorker<Half>(plan).Run(queue);
  if (scalar == Scalar::kBFloat16) SampleWorker<BFloat16>(plan).Run(queue);
  if (scalar == Scalar::kFloat) SampleWorker<float>(plan).Run(queue);
  if (scalar == Scalar::kDouble) SampleWorker<double>(plan).Run(queue);
}

IMGOPS_ISA_END

const imgops::cpu::SampleLoops imgops::cpu::IMGOPS_ISA::kSampleLoops = {WorkOnSamples};
