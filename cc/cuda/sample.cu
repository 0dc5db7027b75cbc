// Sampling on a GPU, and its gradient by the points and their weights.
//
// Finding a point's corners costs more than reading them. So in a block each thread first does that
// for a point of its own, and leaves them in shared memory for the threads that take the channels.
#include "cc/cuda/sample.h"

namespace imgops::cuda {
namespace {

// A row that is neither read nor filled.
constexpr int kUnused = kFill - 1;

// Four corners of a point.
template <class Real>
struct Quad {
  Pack<int, 4> rows;
  Real shares[4];
};

template <class Sampler>
struct Staging {
  static constexpr int kMostThreads = kBlockThreads, kLeastBlocks = kMinBlocks;
  using Real = typename Sampler::Real;
  static constexpr int kSharedBytes = kBlockThreads * sizeof(Quad<Real>);
  Sampler s;

  // How many points a block stages at once.
  IMGOPS_INLINE int room() const { return kBlockThreads / s.Quads(); }
  IMGOPS_DEVICE static Quad<Real>* quads() { return static_cast<Quad<Real>*>(SharedMemory()); }

  // Calls `visit(row, share, i, j, k)` with the places of this thread's corners.
  template <class Visitor>
  IMGOPS_DEVICE void ForEachStaged(int point, const Spot<Real>& spot, const Visitor& visit) const {
    s.ForEachCorner(s.point_count.Quotient(point), spot, [&](int row, int i, int j, int k) {
      const int corner = (i * s.Taps(1) + j) * s.Taps(2) + k;
      Quad<Real>& quad = quads()[Thread() * s.Quads() + corner / 4];
      visit(row, quad.rows.lane[corner % 4], quad.shares[corner % 4], i, j, k);
    });
  }

  // For a point with fewer than four corners.
  IMGOPS_DEVICE void ClearQuad() const {
    if (Sampler::kFirstAxis == 0)
      quads()[Thread() * s.Quads()] = {{kUnused, kUnused, kUnused, kUnused}, {}};
  }

  IMGOPS_DEVICE void Fetch(const Pack<int, 4>& rows, int channel,
                           typename Sampler::Raw (&pixels)[4]) const {
    IMGOPS_UNROLL
    for (int c = 0; c < 4; ++c) pixels[c] = s.Fetch(s.image, rows.lane[c], channel);
  }
};

template <class Sampler>
struct SampleBody : Staging<Sampler> {
  using Real = typename Sampler::Real;
  using Staging<Sampler>::s;
  int block_items;
  Divisor<int32_t> packs;  // of a group

  explicit SampleBody(const Sampler& sampler)
      : Staging<Sampler>{sampler},
        packs(Max<int64_t>(CeilDiv<int64_t>(s.depth, Sampler::kChannels), 1)) {
    block_items = Clamp<int64_t>(
        Min<int64_t>(this->room() / s.point_count, 8 * kBlockThreads / packs), 1, kBlockThreads);
  }

  IMGOPS_DEVICE void operator()() const {
    const int first = Block() * block_items,
              items = Min<int>(block_items, s.images * s.items() - first);
    const int count = s.count, room = this->room();
    const Real fill = s.Fill();
    IMGOPS_NO_UNROLL
    for (int turn = 0; turn < items * packs; turn += kBlockThreads) {
      int item = turn + Thread();
      const int channel = Split(packs, &item) * Sampler::kChannels;
      typename Sampler::Values sums = {};
      // An item with more points than there is room for has the block to itself.
      IMGOPS_NO_UNROLL
      for (int done = 0; done < count; done += room) {
        const int staged = Min(count - done, room);
        if (turn == 0 || count > room) Stage(first * count + done, items * staged);
        IMGOPS_UNROLL_BY(2)
        for (int n = 0; item < items && n < staged * s.Quads(); ++n) {
          Add(this->quads()[item * staged * s.Quads() + n], channel, fill, sums);
        }
      }
      if (item < items) s.Write(first + item, channel, sums);
    }
  }

  IMGOPS_DEVICE void Stage(int first, int count) const {
    if (s.count > this->room()) Sync();
    if (Thread() < count) {
      const auto spot = s.Locate(first + Thread());
      const Real weight = s.Weight(first + Thread());
      this->ClearQuad();
      this->ForEachStaged(first + Thread(), spot,
                          [&](int found, int& row, Real& share, int i, int j, int k) {
                            const Real own = weight * s.Share(spot.rest, i, j, k);
                            share = own, row = own != 0 ? found : kUnused;
                          });
    }
    Sync();
  }

  IMGOPS_DEVICE void Add(const Quad<Real> quad, int channel, Real fill,
                         typename Sampler::Values& sums) const {
    typename Sampler::Raw pixels[4];
    this->Fetch(quad.rows, channel, pixels);
    IMGOPS_UNROLL
    for (int n = 0; n < 4 * Sampler::kChannels; ++n) {
      const int c = n / Sampler::kChannels, v = n % Sampler::kChannels;
      sums.lane[v] = Fma(quad.shares[c], quad.rows.lane[c] == kFill ? fill : s.Lane(pixels[c], v),
                         sums.lane[v]);
    }
  }
};

// The nearest pixel of any dtype, a word to a thread.
template <class Word>
struct NearestBody {
  Sampler<float, false, false> s;
  Divisor<int64_t> pixel_words;
  int element_bytes;

  IMGOPS_INLINE void operator()(int64_t thread) const {
    int64_t item = thread;
    const int64_t word = Split(pixel_words, &item);
    s.ForEachCorner(item, s.Locate(item), [&](int row, int, int, int) {
      const auto* const fill = static_cast<const uint8_t*>(s.fill);
      Store(static_cast<Word*>(s.output) + thread,
            row != kFill ? Load(static_cast<const Word*>(s.image) + (row * pixel_words + word))
            : fill       ? FillWord<Word>(fill, element_bytes, word & 15)
                         : Word{});
    });
  }
};

// The place of each corner's share takes the product of its pixel and the gradient.
template <class Sampler>
struct ByPointsBody : Staging<Sampler> {
  using Real = typename Sampler::Real;
  using Staging<Sampler>::s;
  int team_bits = s.TeamBits(Sampler::kChannels, 2);

  IMGOPS_DEVICE void operator()() const {
    const int first = Block() * this->room(), point = first + Thread();
    const int points = Min<int>(this->room(), s.images * s.items() * s.count - first);
    Spot<Real> spot = {};
    if (Thread() < points) {
      spot = s.Locate(point), this->ClearQuad();
      this->ForEachStaged(point, spot,
                          [&](int found, int& row, Real&, int, int, int) { row = found; });
    }
    Sync();
    Multiply(first, points * s.Quads());
    Sync();
    if (Thread() >= points) return;
    Real sums[kSampleAxes + 1] = {};  // by each axis, and by the weight
    this->ForEachStaged(point, spot, [&](int, int&, Real dot, int i, int j, int k) {
      IMGOPS_UNROLL
      for (int by = Sampler::kFirstAxis; by <= kSampleAxes; ++by) {
        const Real share = s.Share(spot.rest, i, j, k, by);
        if (share != 0) sums[by] = Fma(share, dot, sums[by]);
      }
    });
    Write(point, spot, sums);
  }

  IMGOPS_DEVICE void Multiply(int first, int quads) const {
    const int bits = team_bits, team = 1 << bits, member = Thread() & (team - 1);
    const Real fill = s.Fill();
    IMGOPS_NO_UNROLL
    for (int turn = 0; turn < quads; turn += kBlockThreads >> bits) {
      // A team beyond the last quad repeats it, since the whole warp must take part in a shuffle.
      const int wanted = turn + (Thread() >> bits), own = Min(wanted, quads - 1);
      const Pack<int, 4> rows = this->quads()[own].rows;
      const int item = s.point_count.Quotient(first + own / s.Quads());
      Real dots[4] = {};
      IMGOPS_UNROLL_BY(2)
      for (int channel = member * Sampler::kChannels; channel < s.depth;
           channel += team * Sampler::kChannels) {
        typename Sampler::Raw pixels[4], dy = s.Fetch(s.dy, item, channel);
        this->Fetch(rows, channel, pixels);
        IMGOPS_UNROLL
        for (int n = 0; n < 4 * Sampler::kChannels; ++n) {
          const int c = n / Sampler::kChannels, v = n % Sampler::kChannels;
          dots[c] =
              Fma(s.Lane(dy, v), rows.lane[c] == kFill ? fill : s.Lane(pixels[c], v), dots[c]);
        }
      }
      IMGOPS_NO_UNROLL
      for (int mask = team / 2; mask > 0; mask /= 2) {
        IMGOPS_UNROLL
        for (Real& dot : dots) dot += ShuffleXor(dot, mask);
      }
      IMGOPS_UNROLL
      for (int c = 0; c < 4; ++c) {
        if (member == 0 && wanted == own) this->quads()[own].shares[c] = dots[c];
      }
    }
  }

  IMGOPS_DEVICE void Write(int point, const Spot<Real>& spot,
                           const Real (&sums)[kSampleAxes + 1]) const {
    using T = typename Sampler::Stored;
    const Real weight = s.Weight(point);
    IMGOPS_UNROLL
    for (int d = Sampler::kFirstAxis; d < kSampleAxes; ++d) {
      if (d < kSampleAxes - s.Rank()) continue;
      const Real factor = spot.slope[d] * weight,
                 slope = spot.finite && factor != 0 ? sums[d] * factor : 0;
      const unsigned place = unsigned(point) * s.Rank() + s.Slot(d);
      s.has_doubles ? void(static_cast<double*>(s.output)[place] = slope)
                    : void(static_cast<float*>(s.output)[place] = slope);
    }
    if (s.dweights) static_cast<T*>(s.dweights)[point] = s.template Narrowed<T>(sums[kSampleAxes]);
  }
};

// The call for some of its images.
Sampling PartOf(SampleCall call, int64_t first, int64_t images) {
  const int64_t points = first * call.items() * call.count, bytes = call.element.bytes();
  const int64_t image = first * call.pixels() * call.groups * call.depth * bytes;
  const int64_t result = first * call.items() * call.depth * bytes,
                places = points * call.rank * (call.has_doubles ? 8 : 4);
  const auto skip = [](auto*& data, int64_t count) {
    if (data) data = const_cast<char*>(static_cast<const char*>(data)) + count;
  };
  skip(call.image, image), skip(call.points, places), skip(call.dy, result);
  skip(call.weights, points * bytes), skip(call.dweights, points * bytes);
  skip(call.output, call.pass == SamplePass::kResult    ? result
                    : call.pass == SamplePass::kByImage ? image
                                                        : places);
  call.images = Min(images, call.images - first);
  return Sampling(call);
}

void Launch(void* stream, const Sampling& sampling) {
  const int64_t items = sampling.images * sampling.items();
  if (sampling.only_moves()) {
    const int64_t bytes = sampling.depth * sampling.element.bytes();
    return VisitWidestWord(bytes, sampling.image, sampling.output, [&](auto word) {
      const int64_t words = bytes / sizeof word;
      LaunchThreads(stream, items * words,
                    NearestBody<decltype(word)>{{sampling}, words, sampling.element.bytes()});
    });
  }
  VisitSampler(sampling, [&](const auto& sampler) {
    using S = typename std::decay_t<decltype(sampler)>::SideBySide;
    if (sampling.pass == SamplePass::kResult) {
      const SampleBody<S> body(S{sampling});
      return LaunchBlocks(stream, CeilDiv<int64_t>(items, body.block_items), kBlockThreads,
                          body.kSharedBytes, body);
    }
    const ByPointsBody<S> body{{{sampling}}};
    LaunchBlocks(stream, CeilDiv<int64_t>(items * sampling.count, body.room()), kBlockThreads,
                 body.kSharedBytes, body);
  });
}

}  // namespace

void CudaKernels::Sample(const SampleCall& call) const {
  const int64_t each = Max(call.cells(), call.items() * Max<int64_t>(call.count, 1));
  const int64_t images = always_64_bit_ ? 1 : (int64_t{1} << 30) / each;
  const bool by_image = call.pass == SamplePass::kByImage;
  void* const scratch = by_image ? scratch_(BytesToSumByImage(PartOf(call, 0, images))) : nullptr;
  for (int64_t first = 0; first < call.images; first += images) {
    const Sampling part = PartOf(call, first, images);
    by_image ? SumByImage(stream_, part, scratch) : Launch(stream_, part);
  }
}

}  // namespace imgops::cuda
