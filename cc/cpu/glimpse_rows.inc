// The loops of Glimpse and its gradients. Included once per instruction set.

// Sums wait in buffers of this many values, whatever the size of the image.
constexpr int64_t kBufferValues = 4096;

template <class T>
using PlaneView = View<T, int64_t>;

struct Span {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
  // The part that a shift by `shift` takes into [0, limit).
  Span Inside(int64_t shift, int64_t limit) const {
    const int64_t first = Clamp(-shift, begin, end);
    return {first, Clamp(limit - shift, first, end)};
  }
};

// Calls `visit(plane, rows)` for the planes of `height` rows that `range` reaches into.
template <class Visitor>
IMGOPS_INLINE void ForEachPlane(Span range, int64_t height, Visitor&& visit) {
  for (int64_t plane = range.begin / height; plane * height < range.end; ++plane) {
    visit(plane, Span{Max<int64_t>(range.begin - plane * height, 0),
                      Min(range.end - plane * height, height)});
  }
}

// Calls `visit(i, count)` for each vector's worth of `total` values.
template <class T, class Visitor>
IMGOPS_INLINE void ForEachVector(int64_t total, Visitor&& visit) {
  int64_t i = 0;
  for (; i + Wide<T>::kLanes <= total; i += Wide<T>::kLanes) visit(i, Wide<T>::kLanes);
  if (i < total) visit(i, total - i);
}

template <class T>
IMGOPS_INLINE auto ReadValues(const T* from, int count) {
  return Wide<T>::ReadUpTo(reinterpret_cast<const char*>(from), count * sizeof(T));
}

template <class T>
IMGOPS_INLINE void WriteValues(T* to, typename Wide<T>::Type values, int count) {
  Wide<T>::WriteUpTo(reinterpret_cast<char*>(to), values, count * sizeof(T));
}

template <class T>
IMGOPS_INLINE void DrawOutside(const PlaneView<T>& view, int64_t row, Span columns, T* row_start) {
  if (columns.size() == 0) return;
  if (view.noise == Noise::kZero) {
    return Fill(reinterpret_cast<char*>(row_start + columns.begin), Bytes{},
                columns.size() * sizeof(T));
  }
  for (int64_t i = columns.begin; i < columns.end; ++i) row_start[i] = view.Outside(row, i);
}

template <class T>
IMGOPS_INLINE void CopyWindow(const PlaneView<T> view, Span rows, int64_t width, T* window) {
  constexpr int kRowsAhead = 4;
  const Span covered = Span{0, width}.Inside(view.left, view.width);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    T* const to = window + row * width;
    if (covered.size() == 0 || !view.Covers(row, covered.begin)) {
      DrawOutside(view, row, {0, width}, to);
      continue;
    }
    DrawOutside(view, row, {0, covered.begin}, to);
    Copy(reinterpret_cast<char*>(to + covered.begin),
         reinterpret_cast<const char*>(view.Address(row, covered.begin)),
         covered.size() * sizeof(T), kRowsAhead * view.width * sizeof(T));
    DrawOutside(view, row, {covered.end, width}, to);
  }
}

// Windows lie at random, where the processor's own prefetching cannot find them.
template <class T>
IMGOPS_INLINE void PrefetchWindow(const PlaneView<T> view, int64_t height, int64_t width) {
  constexpr int64_t kLineValues = 64 / sizeof(T), kMaxLines = 64;
  const Span rows = Span{0, height}.Inside(view.top, view.height);
  const Span columns = Span{0, width}.Inside(view.left, view.width);
  if (columns.size() == 0) return;
  for (int64_t row = rows.begin, lines = 0; row < rows.end && lines < kMaxLines; ++row) {
    for (int64_t i = columns.begin; i < columns.end && lines < kMaxLines;
         i += kLineValues, ++lines) {
      __builtin_prefetch(view.Address(row, i));
    }
    __builtin_prefetch(view.Address(row, columns.end - 1));
  }
}

// Calls `use(column, values, count)` with vectors of view.BlendAt(corners, row, column).
template <class T, class User>
IMGOPS_INLINE void BlendRow(const PlaneView<T>& view, const Corners<Accumulator<T>>& corners,
                            int64_t row, Span columns, User&& use) {
  using Values = typename Wide<T>::Type;
  const Accumulator<T> weights[4] = {corners.top_left, corners.top_right, corners.bottom_left,
                                     corners.bottom_right};
  // Between these columns, each of the four corners is either inside the plane or outside.
  const int64_t left = -view.left, right = view.width - view.left;
  int64_t begin = columns.begin;
  for (const int64_t limit :
       {left - view.channels, left, right - view.channels, right, INT64_MAX}) {
    const int64_t end = Min(limit, columns.end);
    if (end <= begin) continue;
    const T* pixels[4] = {};
    bool sees_noise = false;
    for (int k = 0; k < 4; ++k) {
      const int64_t y = row + k / 2, x = begin + k % 2 * view.channels;
      if (weights[k] != 0 && view.Covers(y, x)) pixels[k] = view.Address(y, x);
      sees_noise |= view.noise != Noise::kZero && !view.Covers(y, x);
    }
    ForEachVector<T>(end - begin, [&](int64_t i, int count) __attribute__((always_inline)) {
      Values terms[4] = {};
      if (sees_noise) {
        Values blended = {};
        for (int n = 0; n < count; ++n) blended[n] = view.BlendAt(corners, row, begin + i + n);
        return use(begin + i, blended, count);
      }
      for (int k = 0; k < 4; ++k) {
        if (pixels[k]) terms[k] = weights[k] * ReadValues(pixels[k] + i, count);
      }
      use(begin + i, (terms[0] + terms[1]) + (terms[2] + terms[3]), count);
    });
    begin = end;
  }
}

template <class T>
void BlendWindow(const PlaneView<T> view, const Corners<Accumulator<T>> corners, Span rows,
                 int64_t width, T* window) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    BlendRow(view, corners, row, {0, width}, [&](int64_t column, auto values, int count) {
      WriteValues(window + row * width + column, values, count);
    });
  }
}

template <class T>
PlaneView<T> ImageView(const GlimpseInputs& in, int64_t window, int64_t plane) {
  return Window<int64_t>(in.map, in.offsets, window)
      .OfImage(static_cast<const T*>(in.image), window / in.map.windows, plane, in.seed);
}

template <class T>
void GlimpseRowsOf(const GlimpseInputs& in, Span range, T* windows) {
  constexpr int64_t kPlanesAhead = 4;
  const GlimpseMap& map = in.map;
  const int64_t height = map.y.size, width = map.window_row();
  ForEachPlane(range, height, [&](int64_t plane, Span rows) {
    if (const int64_t ahead = plane + kPlanesAhead; ahead * height < range.end) {
      PrefetchWindow(ImageView<T>(in, ahead / map.planes, ahead % map.planes), height, width);
    }
    const PlaneView<T> view = ImageView<T>(in, plane / map.planes, plane % map.planes);
    T* const to = windows + plane * height * width;
    if (!map.bilinear) return CopyWindow(view, rows, width, to);
    if constexpr (!std::is_integral_v<T>) {
      const Window<int64_t> window(map, in.offsets, plane / map.planes);
      BlendWindow(view, window.Weights<Accumulator<T>>(), rows, width, to);
    }
  });
}

void GlimpseRows(const GlimpseInputs& in, int64_t begin, int64_t end, void* windows) {
  VisitScalar(in.scalar, [&](auto value) {
    GlimpseRowsOf(in, {begin, end}, static_cast<decltype(value)*>(windows));
  });
}

// Adds every window of one image plane into `sums`, which holds a tile of that plane.
template <class T>
void AddWindows(const GlimpseInputs& in, int64_t plane, Span rows, Span columns,
                Accumulator<T>* sums) {
  const GlimpseMap& map = in.map;
  for (int64_t g = 0; g < map.windows; ++g) {
    const Window<int64_t> window(map, in.offsets, plane / map.planes * map.windows + g);
    const PlaneView<T> view =
        window.FromImage(static_cast<const T*>(in.windows), plane % map.planes);
    const int64_t reach = map.bilinear * map.channels;
    const Span down = rows.Inside(view.top + map.bilinear, view.height + map.bilinear);
    const Span across = columns.Inside(view.left + reach, view.width + reach);
    for (int64_t row = down.begin; row < down.end && across.size() > 0; ++row) {
      const auto add = [&](int64_t column, auto values, int count) {
        Accumulator<T>* to = sums + (row - rows.begin) * columns.size() + (column - columns.begin);
        WriteValues(to, ReadValues(to, count) + values, count);
      };
      if (map.bilinear) {
        BlendRow(view, window.Weights<Accumulator<T>>().Flipped(), row, across, add);
        continue;
      }
      ForEachVector<T>(across.size(), [&](int64_t i, int count) {
        add(across.begin + i, ReadValues(view.Address(row, across.begin + i), count), count);
      });
    }
  }
}

template <class T>
void GlimpseGradRowsOf(const GlimpseInputs& in, Span range, T* image) {
  const int64_t height = in.map.y.in, width = in.map.image_row();
  // A tile is whole rows or part of one, so it is contiguous.
  const int64_t tile_rows = Max<int64_t>(kBufferValues / width, 1);
  Accumulator<T> buffer[kBufferValues];
  ForEachPlane(range, height, [&](int64_t plane, Span plane_rows) {
    for (int64_t row = plane_rows.begin; row < plane_rows.end; row += tile_rows) {
      for (int64_t column = 0; column < width; column += kBufferValues) {
        const Span rows{row, Min(row + tile_rows, plane_rows.end)};
        const Span columns{column, Min(column + kBufferValues, width)};
        const int64_t count = rows.size() * columns.size();
        T* const to = image + (plane * height + row) * width + column;
        Accumulator<T>* sums = buffer;
        if constexpr (std::is_floating_point_v<T>) sums = to;
        memset(sums, 0, count * sizeof *sums);
        AddWindows<T>(in, plane, rows, columns, sums);
        if (sums != buffer) continue;
        ForEachVector<T>(
            count, [&](int64_t i, int n) { WriteValues(to + i, ReadValues(sums + i, n), n); });
      }
    }
  });
}

void GlimpseGradRows(const GlimpseInputs& in, int64_t begin, int64_t end, void* image) {
  VisitFloat(in.scalar, [&](auto value) {
    GlimpseGradRowsOf(in, {begin, end}, static_cast<decltype(value)*>(image));
  });
}

// One sum per column, added up last: an order that vectorises alike at any vector width.
template <class T>
float OffsetGrad(const GlimpseInputs& in, int64_t index, int axis) {
  using Real = Accumulator<T>;
  const GlimpseMap& map = in.map;
  const Window<int64_t> window(map, in.offsets, index);
  const Corners<Real> corners = window.Weights<Real>(axis == 0, axis == 1);
  const int64_t width = map.planes > 0 ? map.window_row() : 0;
  Real sums[kBufferValues], total = 0;
  for (int64_t column = 0; column < width; column += kBufferValues) {
    const Span columns{column, Min(column + kBufferValues, width)};
    memset(sums, 0, columns.size() * sizeof(Real));
    for (int64_t plane = 0; plane < map.planes; ++plane) {
      const PlaneView<T> view = ImageView<T>(in, index, plane);
      const T* grad = window.FromImage(static_cast<const T*>(in.windows), plane).plane;
      for (int64_t row = 0; row < map.y.size; ++row) {
        BlendRow(view, corners, row, columns, [&](int64_t at, auto slopes, int count) {
          Real* const sum = sums + (at - column);
          const auto products = ReadValues(grad + row * width + at, count) * slopes;
          WriteValues(sum, ReadValues(sum, count) + products, count);
        });
      }
    }
    for (int64_t i = 0; i < columns.size(); ++i) total += sums[i];
  }
  return static_cast<float>(total);
}

void OffsetsGrad(const GlimpseInputs& in, int64_t begin, int64_t end, float* offsets_grad) {
  VisitFloat(in.scalar, [&](auto value) {
    for (int64_t i = 2 * begin; i < 2 * end; ++i) {
      offsets_grad[i] = OffsetGrad<decltype(value)>(in, i / 2, i % 2);
    }
  });
}
