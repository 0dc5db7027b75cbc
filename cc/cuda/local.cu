// The local operators on a GPU: the choice of kernel, and the general one for what no tile takes.
//
// A thread gathers one value of the output, and neighbouring threads take neighbouring values.
// Channels last, a correlation's dot products run along memory, so a team shares each.
#include <cmath>

#include "cc/cuda/cuda_kernels.h"
#include "cc/cuda/device_map.h"
#include "cc/cuda/launch.h"
#include "cc/cuda/layout.h"
#include "cc/cuda/local_tiles.h"
#include "cc/cuda/pack.h"

namespace imgops::cuda {
namespace {

constexpr int kMaxTeam = 32;
// So many channels keep a member of a team busy.
constexpr int kChannelsPerMember = 4;

template <class Index>
struct Place {
  Index image, at[kLocalAxes], channel;
};

// One of the three tensors, in either layout.
template <class T, class Index>
struct Tensor {
  const T* data;
  Divisor<Index> sides[kLocalAxes], channels;
  Index pixels;
  bool channels_last;

  Tensor(const LocalMap& map, LocalTensor which, const void* data)
      : data(static_cast<const T*>(data)),
        sides{map.side(which, 0), map.side(which, 1), map.side(which, 2)},
        channels(map.channels(which)),
        pixels(map.pixels(which)),
        channels_last(map.channels_last) {}

  IMGOPS_INLINE Place<Index> Locate(Index offset) const {
    Place<Index> place;
    if (channels_last) place.channel = Split(channels, &offset);
    IMGOPS_UNROLL
    for (int d = kLocalAxes - 1; d >= 0; --d) place.at[d] = Split(sides[d], &offset);
    if (!channels_last) place.channel = Split(channels, &offset);
    place.image = offset;
    return place;
  }

  IMGOPS_INLINE const T* Address(Index image, Index z, Index y, Index x, Index channel) const {
    const Index pixel = (z * sides[1] + y) * sides[2] + x;
    return data + (channels_last ? (image * pixels + pixel) * channels + channel
                                 : (image * channels + channel) * pixels + pixel);
  }
  IMGOPS_INLINE Index channel_step() const { return channels_last ? 1 : pixels; }
};

template <class T, class Index>
struct Operands {
  LocalAxis<Index> axes[kLocalAxes];
  Tensor<T, Index> weights, values, image;
  Divisor<Index> taps, group_channels;
  T* output;

  explicit Operands(const LocalCall& call)
      : axes{call.map.axis<Index>(0), call.map.axis<Index>(1), call.map.axis<Index>(2)},
        weights(call.map, LocalTensor::kWeights, call.weights),
        values(call.map, LocalTensor::kValues, call.values),
        image(call.map, LocalTensor::kImage, call.image),
        taps(call.map.taps()),
        group_channels(call.map.group_channels),
        output(static_cast<T*>(call.output)) {}

  IMGOPS_INLINE Index Start(int d, Index pixel) const {
    return axes[d].Start(axes[d].upsample.Quotient(pixel));
  }
  IMGOPS_INLINE bool IsInside(int d, Index x) const { return 0 <= x && x < axes[d].windows.in; }
};

template <class T, class Index>
struct CorrelationBody : Operands<T, Index> {
  struct Shared {
    Accumulator<T> sums[kBlockThreads];
  };
  int64_t outputs;
  int team_bits;

  IMGOPS_INLINE void Produce(int64_t block, int thread, Shared& shared) const {
    const int64_t output = (block * kBlockThreads + thread) >> team_bits;
    if (output >= outputs) return;
    const Place<Index> p = this->weights.Locate(output);
    Index group = p.channel, tap = Split(this->taps, &group), source[kLocalAxes];
    bool inside = true;
    IMGOPS_UNROLL
    for (int d = kLocalAxes - 1; d >= 0; --d) {
      const Index own = Split(this->axes[d].windows.taps, &tap);
      source[d] = this->Start(d, p.at[d]) + own * this->axes[d].dilation;
      inside &= this->IsInside(d, source[d]);
    }
    Accumulator<T> sum = 0;
    const Index team = 1 << team_bits, first = group * this->group_channels;
    for (Index c = first + thread % team; inside && c < first + this->group_channels; c += team) {
      const T value = Load(this->values.Address(p.image, p.at[0], p.at[1], p.at[2], c));
      const T pixel = Load(this->image.Address(p.image, source[0], source[1], source[2], c));
      sum = Fma(Widen(value), Widen(pixel), sum);
    }
    shared.sums[thread] = sum;
  }

  IMGOPS_INLINE void Consume(int64_t block, int thread, const Shared& shared) const {
    const int teams = kBlockThreads >> team_bits;
    if (thread >= teams || block * teams + thread >= outputs) return;
    Accumulator<T> sum = 0;
    for (int i = 0; i < 1 << team_bits; ++i) sum += shared.sums[(thread << team_bits) + i];
    Store(this->output + block * teams + thread, Narrow<T>(sum));
  }
};

template <class T, class Index>
struct FilterBody : Operands<T, Index> {
  IMGOPS_INLINE void operator()(Index output) const {
    const auto& [az, ay, ax] = this->axes;
    const Place<Index> p = this->values.Locate(output);
    const Index first_tap = this->group_channels.Quotient(p.channel) * this->taps;
    const T* const weights = this->weights.Address(p.image, p.at[0], p.at[1], p.at[2], first_tap);
    const Index front = this->Start(0, p.at[0]), top = this->Start(1, p.at[1]);
    const Index left = this->Start(2, p.at[2]);
    Accumulator<T> sum = 0;
    Index tap = 0;
    for (Index i = 0, z = front; i < az.windows.taps; ++i, z += az.dilation) {
      for (Index j = 0, y = top; j < ay.windows.taps; ++j, y += ay.dilation) {
        for (Index k = 0, x = left; k < ax.windows.taps; ++k, x += ax.dilation, ++tap) {
          if (!this->IsInside(0, z) || !this->IsInside(1, y) || !this->IsInside(2, x)) continue;
          const T weight = Load(weights + tap * this->weights.channel_step());
          const T pixel = Load(this->image.Address(p.image, z, y, x, p.channel));
          sum = Fma(Widen(weight), Widen(pixel), sum);
        }
      }
    }
    Store(this->output + output, Narrow<T>(sum));
  }
};

template <class T, class Index>
struct SpreadBody : Operands<T, Index> {
  IMGOPS_INLINE void operator()(Index output) const {
    const Place<Index> p = this->image.Locate(output);
    Readers<Index> readers[kLocalAxes];
    IMGOPS_UNROLL
    for (int d = 0; d < kLocalAxes; ++d) readers[d] = this->axes[d].ReadersOf(p.at[d]);
    const Index first_tap = this->group_channels.Quotient(p.channel) * this->taps;
    const auto& [az, ay, ax] = this->axes;
    Accumulator<T> sum = 0;
    for (Index i = 0; i < readers[0].count * az.upsample; ++i) {
      const Link<Index> z = Pixel(az, p.at[0], readers[0], i);
      for (Index j = 0; j < readers[1].count * ay.upsample; ++j) {
        const Link<Index> y = Pixel(ay, p.at[1], readers[1], j);
        const Index row_tap = first_tap + (z.tap * ay.windows.taps + y.tap) * ax.windows.taps;
        for (Index k = 0; k < readers[2].count * ax.upsample; ++k) {
          const Link<Index> x = Pixel(ax, p.at[2], readers[2], k);
          const T weight = Load(
              this->weights.Address(p.image, z.position, y.position, x.position, row_tap + x.tap));
          const T value =
              Load(this->values.Address(p.image, z.position, y.position, x.position, p.channel));
          sum = Fma(Widen(weight), Widen(value), sum);
        }
      }
    }
    Store(this->output + output, Narrow<T>(sum));
  }

  // Number `n` of the pixels of all the windows that read `x`.
  IMGOPS_INLINE static Link<Index> Pixel(const LocalAxis<Index>& axis, Index x,
                                         const Readers<Index>& readers, Index n) {
    const Index m = axis.upsample.Quotient(n);
    const Link<Index> window = axis.Reader(x, readers, m);
    return {(window.position - m) * axis.upsample + n, window.tap};
  }
};

template <class T, class Index>
void Launch(void* stream, const LocalCall& call) {
  const LocalMap& map = call.map;
  const Operands<T, Index> operands(call);
  const int64_t outputs = map.images * map.pixels(call.written) * map.channels(call.written);
  if (call.written == LocalTensor::kValues) {
    return LaunchThreads(stream, outputs, FilterBody<T, Index>{operands});
  }
  if (call.written == LocalTensor::kImage) {
    return LaunchThreads(stream, outputs, SpreadBody<T, Index>{operands});
  }
  const int64_t most = map.channels_last ? map.group_channels / kChannelsPerMember : 1;
  int team_bits = 0;
  while (2 << team_bits <= Min<int64_t>(most, kMaxTeam)) ++team_bits;
  LaunchTwoSteps(stream, CeilDiv<int64_t>(outputs, kBlockThreads >> team_bits),
                 CorrelationBody<T, Index>{operands, outputs, team_bits});
}

bool FitsInt32(const LocalMap& map) {
  for (LocalTensor tensor : {LocalTensor::kWeights, LocalTensor::kValues, LocalTensor::kImage}) {
    const int64_t pixels = map.images * map.pixels(tensor);
    if (pixels * Max<int64_t>(map.channels(tensor), 1) > kInt32Span) return false;
  }
  return map.windows[0].FitsInt32() && map.windows[1].FitsInt32() && map.windows[2].FitsInt32();
}

void LaunchTiles(void* stream, const LocalCall& call) {
  (call.written == LocalTensor::kWeights ? CorrelateTiles : MixTiles)(stream, call);
}

void LaunchTilesTransposed(void* stream, const Scratch& scratch, const LocalCall& call) {
  const LocalMap& map = call.map;
  const int bytes = Element{call.scalar}.bytes();
  const auto room = [&](LocalTensor t) {
    return Padded(map.images * map.pixels(t) * map.channels(t) * bytes);
  };
  LocalCall last = call;
  const std::pair<LocalTensor, const void**> tensors[] = {{LocalTensor::kWeights, &last.weights},
                                                          {LocalTensor::kValues, &last.values},
                                                          {LocalTensor::kImage, &last.image}};
  int64_t total = 0;
  for (const auto& tensor : tensors) total += room(tensor.first);
  char* copy = static_cast<char*>(scratch(total));
  for (const auto& [tensor, data] : tensors) {
    if (tensor == call.written) {
      last.output = copy;
    } else {
      TransposeMatrices(stream, map.images, map.channels(tensor), map.pixels(tensor), bytes, *data,
                        copy);
    }
    *data = std::exchange(copy, copy + room(tensor));
  }
  LaunchTiles(stream, last);
  TransposeMatrices(stream, map.images, map.pixels(call.written), map.channels(call.written), bytes,
                    last.output, call.output);
}

}  // namespace

void CudaKernels::Local(const LocalCall& call) const {
  const bool narrow = !always_64_bit_ && FitsInt32(call.map);
  if (narrow && Tiling::Takes(call)) {
    return call.map.channels_last ? LaunchTiles(stream_, call)
                                  : LaunchTilesTransposed(stream_, scratch_, call);
  }
  VisitFloat(call.scalar, [&](auto scalar) {
    using T = decltype(scalar);
    narrow ? Launch<T, int32_t>(stream_, call) : Launch<T, int64_t>(stream_, call);
  });
}

}  // namespace imgops::cuda
