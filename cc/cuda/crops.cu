// Crop, and the kernels that sum crops, on a GPU.
#include "cc/cuda/cover.h"
#include "cc/cuda/device_map.h"
#include "cc/cuda/row_grid.h"

namespace imgops::cuda {
namespace {

template <class Word, class Index>
struct CropBody {
  CropMap map;
  RowGrid<Word, 1, Index> grid;  // whose rows are those of all slices of a crop
  Divisor<Index> height;
  int64_t pixel_words;
  const Word* image;
  AtCorners place;
  const uint8_t* fill;
  int element_bytes;

  IMGOPS_INLINE void operator()(Index thread) const {
    const auto share = grid.ShareOf(thread);
    const Position at = place(map, share.item);
    const int64_t x = at.start[2] * pixel_words + share.column, width = map.in[2] * pixel_words;
    Pack<Word, 1> values[kRowsPerThread] = {};
    grid.ForEachValue(share, [&](int n, int, Index row, Index column) {
      const Index slice = height.Quotient(row);
      const int64_t z = at.start[0] + slice, y = at.start[1] + (row - slice * height);
      if (0 <= x && x < width && 0 <= y && y < map.in[1] && 0 <= z && z < map.in[0]) {
        const int64_t plane = at.image * map.planes + share.plane;
        values[n].lane[0] = Load(image + ((plane * map.in[0] + z) * map.in[1] + y) * width + x);
      } else if (fill) {
        values[n].lane[0] = FillWord<Word>(fill, element_bytes, column & 15);
      }
    });
    grid.Write(share, values);
  }
};

// Finding the crops over a pixel costs far more than adding a value. So a thread does it once for a
// sheaf of that pixel's channels, or of its planes.
struct Sheaves {
  static constexpr int kMost = 8;
  bool of_planes;
  int64_t planes, channels;  // counted in sheaves

  explicit Sheaves(const CropMap& map)
      : of_planes(map.planes > map.channels),
        planes(CeilDiv<int64_t>(map.planes, of_planes ? kMost : 1)),
        channels(CeilDiv<int64_t>(map.channels, of_planes ? 1 : kMost)) {}

  int64_t in_images(const CropMap& map) const {
    return map.images * planes * map.image_pixels() * channels;
  }
  int64_t in_crops(const CropMap& map) const {
    return map.crops * planes * map.crop_pixels() * channels;
  }

  // Of a sheaf's first value.
  IMGOPS_INLINE Point Locate(int64_t thread, const int64_t (&sides)[kCropAxes]) const {
    Point point = PointOf(thread, sides, planes, channels);
    point.plane *= of_planes ? kMost : 1, point.channel *= of_planes ? 1 : kMost;
    return point;
  }

  // Calls `visit(number in the sheaf, place)`, for a pixel of an item that has so many.
  template <class Visitor>
  IMGOPS_INLINE void ForEach(const CropMap& map, const Point& point, int64_t item, int64_t pixel,
                             int64_t pixels, const Visitor& visit) const {
    const int count =
        Min<int64_t>(of_planes ? map.planes - point.plane : map.channels - point.channel, kMost);
    int64_t place =
        ((item * map.planes + point.plane) * pixels + pixel) * map.channels + point.channel;
    IMGOPS_UNROLL
    for (int n = 0; n < kMost; ++n, place += of_planes ? pixels * map.channels : 1) {
      if (n < count) visit(n, place);
    }
  }
  template <class Visitor>
  IMGOPS_INLINE void InImage(const CropMap& map, const Point& point, const Visitor& visit) const {
    const int64_t pixel = (point.at[0] * map.in[1] + point.at[1]) * map.in[2] + point.at[2];
    ForEach(map, point, point.item, pixel, map.image_pixels(), visit);
  }
};

// A thread sums a sheaf of the images.
template <class T>
struct CropGradBody {
  Cover<AtCorners> cover;
  Sheaves sheaves;
  const T* crops;
  T* image;

  IMGOPS_INLINE void operator()(int64_t thread) const {
    const CropMap& map = cover.map;
    const Point point = sheaves.Locate(thread, map.in);
    Accumulator<T> sums[Sheaves::kMost] = {};
    cover.ForEach(point, [&](int64_t crop, int64_t pixel) {
      sheaves.ForEach(map, point, crop, pixel, map.crop_pixels(),
                      [&](int n, int64_t place) { sums[n] += Widen(Load(crops + place)); });
    });
    sheaves.InImage(map, point, [&](int n, int64_t place) { image[place] = Narrow<T>(sums[n]); });
  }
};

// A thread stands for a sheaf of the crops. Where several crops meet, the first one's adds them
// all.
template <class T>
struct AddCropsBody {
  Cover<AtCorners> cover;
  Sheaves sheaves;
  const T* crops;
  const Accumulator<T>* weights;
  T* image;

  IMGOPS_INLINE void operator()(int64_t thread) const {
    const CropMap& map = cover.map;
    Point point = sheaves.Locate(thread, map.size);
    const int64_t own = point.item;
    const Position position = cover.place(map, own);
    point.item = position.image;
    IMGOPS_UNROLL
    for (int d = 0; d < kCropAxes; ++d) {
      point.at[d] += position.start[d];
      if (point.at[d] < 0 || point.at[d] >= map.in[d]) return;
    }
    int64_t first = -1;
    T sums[Sheaves::kMost] = {};
    cover.ForEach(point, [&](int64_t crop, int64_t pixel) {
      if (first < 0 && (first = crop) == own)
        sheaves.InImage(map, point, [&](int n, int64_t place) { sums[n] = image[place]; });
      if (first != own) return;
      const Accumulator<T> weight = Load(weights + pixel);
      sheaves.ForEach(map, point, crop, pixel, map.crop_pixels(), [&](int n, int64_t place) {
        sums[n] = Narrow<T>(Widen(sums[n]) + weight * Widen(Load(crops + place)));
      });
    });
    if (first == own)
      sheaves.InImage(map, point, [&](int n, int64_t place) { image[place] = sums[n]; });
  }
};

template <class T>
struct DivideBody {
  Cover<AtCorners> cover;
  Sheaves sheaves;
  const T* weights;
  T* image;

  IMGOPS_INLINE void operator()(int64_t thread) const {
    const Point point = sheaves.Locate(thread, cover.map.in);
    T total = 0, sums[Sheaves::kMost] = {};
    sheaves.InImage(cover.map, point, [&](int n, int64_t place) { sums[n] = image[place]; });
    cover.ForEach(point, [&](int64_t, int64_t pixel) { total += Load(weights + pixel); });
    sheaves.InImage(cover.map, point,
                    [&](int n, int64_t place) { image[place] = total == 0 ? 0 : sums[n] / total; });
  }
};

}  // namespace

void CudaKernels::Crop(const CropMap& map, Element element, const void* image,
                       const int64_t* corners, const void* fill, void* crops) const {
  const int64_t pixel_bytes = map.channels * element.scalar_bytes();
  VisitWidestWord(pixel_bytes, image, crops, [&](auto word) {
    using Word = decltype(word);
    const int64_t pixel_words = pixel_bytes / sizeof word;
    const auto launch = [&](auto index) {
      const CropBody<Word, decltype(index)> body{
          map,
          {map.crops, map.planes, map.size[0] * map.size[1], map.size[2] * pixel_words, crops},
          map.size[1],
          pixel_words,
          static_cast<const Word*>(image),
          {corners},
          static_cast<const uint8_t*>(fill),
          element.bytes()};
      LaunchThreads(stream_, body.grid.threads, body);
    };
    const int64_t words = map.crops * map.planes * map.crop_pixels() * pixel_words;
    always_64_bit_ || words > kInt32Span ? launch(int64_t{}) : launch(int32_t{});
  });
}

void CudaKernels::CropGrad(const CropMap& map, Scalar scalar, const void* crops,
                           const int64_t* corners, void* image) const {
  if (map.crops == 0) {
    return Clear(
        stream_, image,
        map.images * map.planes * map.image_pixels() * map.channels * Element{scalar}.bytes());
  }
  const auto cover = MakeCover(stream_, scratch_, map, AtCorners{corners});
  const Sheaves sheaves(map);
  VisitFloat(scalar, [&](auto value) {
    using T = decltype(value);
    LaunchThreads(
        stream_, sheaves.in_images(map),
        CropGradBody<T>{cover, sheaves, static_cast<const T*>(crops), static_cast<T*>(image)});
  });
}

void CudaKernels::AddCrops(const CropMap& map, Scalar scalar, const void* crops,
                           const int64_t* corners, const void* weights, void* image) const {
  if (map.crops == 0) return;
  const auto cover = MakeCover(stream_, scratch_, map, AtCorners{corners});
  const Sheaves sheaves(map);
  VisitFloat(scalar, [&](auto value) {
    using T = decltype(value);
    LaunchThreads(
        stream_, sheaves.in_crops(map),
        AddCropsBody<T>{cover, sheaves, static_cast<const T*>(crops),
                        static_cast<const Accumulator<T>*>(weights), static_cast<T*>(image)});
  });
}

void CudaKernels::DivideByCover(const CropMap& map, Scalar scalar, const int64_t* corners,
                                const void* weights, void* image) const {
  const auto cover = MakeCover(stream_, scratch_, map, AtCorners{corners});
  const Sheaves sheaves(map);
  VisitWideFloat(scalar, [&](auto value) {
    using T = decltype(value);
    LaunchThreads(
        stream_, sheaves.in_images(map),
        DivideBody<T>{cover, sheaves, static_cast<const T*>(weights), static_cast<T*>(image)});
  });
}

}  // namespace imgops::cuda
