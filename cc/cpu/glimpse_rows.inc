// The loops of Glimpse. Included once per instruction set.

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
  const Span across = Span{0, width}.Inside(view.left, view.width);
  const Span down = rows.Inside(view.top, across.size() > 0 ? view.height : 0);
  for (int64_t row = down.begin; row < down.end; ++row) {
    Copy(reinterpret_cast<char*>(window + row * width + across.begin),
         reinterpret_cast<const char*>(view.Address(row, across.begin)), across.size() * sizeof(T),
         kRowsAhead * view.width * sizeof(T));
  }
  if (down.size() == rows.size() && across.size() == width) return;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Span copied = down.begin <= row && row < down.end ? across : Span{};
    DrawOutside(view, row, {0, copied.begin}, window + row * width);
    DrawOutside(view, row, {copied.end, width}, window + row * width);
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

template <class T>
void GlimpseRowsOf(const GlimpseInputs& in, Span range, T* windows) {
  constexpr int64_t kPlanesAhead = 4;
  const GlimpseMap& map = in.map;
  const T* const images = static_cast<const T*>(in.image);
  const int64_t height = map.y.size, width = map.window_row(), planes = map.planes;
  const int64_t windows_ahead = CeilDiv(kPlanesAhead, planes);
  const int64_t last_window = map.images * map.windows - 1;
  ForEachBlock(range, planes * height, [&](int64_t index, Span window_rows) {
    const int64_t later_index = Min(index + windows_ahead, last_window);
    const int64_t image = index / map.windows, later_image = later_index / map.windows;
    const Window<int64_t> window(map, in.offsets, index), later(map, in.offsets, later_index);
    ForEachBlock(window_rows, height, [&](int64_t plane, Span rows) {
      const int64_t ahead = plane + Min(kPlanesAhead, planes);
      PrefetchWindow(ahead < planes ? window.OfImage(images, image, ahead, in.seed)
                                    : later.OfImage(images, later_image, ahead - planes, in.seed),
                     height, width);
      const PlaneView<T> view = window.OfImage(images, image, plane, in.seed);
      T* const to = windows + (index * planes + plane) * height * width;
      if (!map.bilinear) return CopyWindow(view, rows, width, to);
      if constexpr (!std::is_integral_v<T>) {
        const auto write = [=](int64_t row, int64_t column, auto values, int count) {
          WriteValues(to + row * width + column, values, count);
        };
        BlendArea(view, window.Weights<Accumulator<T>>(), rows, {0, width}, write);
      }
    });
  });
}

void GlimpseRows(const GlimpseInputs& in, int64_t begin, int64_t end, void* windows) {
  VisitScalar(in.scalar, [&](auto value) {
    GlimpseRowsOf(in, {begin, end}, static_cast<decltype(value)*>(windows));
  });
}
