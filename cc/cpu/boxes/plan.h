// How a call on glimpses or crops runs. Both are boxes: a glimpse cuts the crop that it reads.
#pragma once

#include "cc/core/glimpse_view.h"
#include "cc/cpu/estimate.h"

namespace imgops::cpu {

// A piece stays in the first cache. A tiny box reads at most so many values.
constexpr int64_t kPieceValues = 4096, kMaxPoints = 64;

struct PlacedBox {
  int64_t number;
  Position position;
  Placement<int64_t> y, x;  // of a glimpse
};

// Some planes of a box, some slices of one plane, or some rows of one slice.
struct Piece {
  int64_t first[3], count[3];
};

struct BoxPlan {
  CropMap map;
  Scalar scalar;
  const int64_t* corners = nullptr;
  const GlimpseMap* glimpse = nullptr;
  const float* offsets = nullptr;
  const int64_t* seed = nullptr;

  // A bilinear glimpse reads one more row and column than it gives.
  int64_t rim() const { return glimpse && glimpse->bilinear; }
  int64_t plane_values() const { return map.image_pixels() * map.channels; }
  // Of the result.
  int64_t row_values() const { return (map.size[2] - rim()) * map.channels; }
  Piece whole() const { return {{}, {map.planes, map.size[0], map.size[1] - rim()}}; }
  int64_t rows() const { return map.planes * map.size[0] * (map.size[1] - rim()); }

  // The size of all pieces but the last along each side.
  Piece FirstPiece() const {
    Piece piece = whole();
    int64_t room = kPieceValues / Max<int64_t>(map.size[2] * map.channels, 1);
    for (int d = 2; d >= 0; --d) {
      const int64_t all = Max<int64_t>(piece.count[d], 1);
      piece.count[d] = CeilDiv(all, CeilDiv(all, Max<int64_t>(room, 1)));
      room /= all + (d == 2) * rim();
    }
    return piece;
  }
  int64_t pieces() const {
    const Piece all = whole(), first = FirstPiece();
    int64_t pieces = 1;
    for (int d = 0; d < 3; ++d) pieces *= CeilDiv(all.count[d], first.count[d]);
    return pieces;
  }

  // Of one box: as a tiny one, value by value, or else row by row.
  Work WorkOfBox(bool tiny) const {
    const double rows = map.planes * map.size[0] * map.size[1],
                 values = rows * map.size[2] * map.channels;
    if (tiny) return Work().Add(kTinyBox, 1).Add(kPoint, values * (1 + rim()));
    return Work()
        .Add(kBoxPiece, pieces() * (1 + rim()))
        .Add(kBoxRow, rows * (1 + rim()))
        .Add(kBlendedValue, rim() * values);
  }
  // Tiny boxes count in 32 bits.
  bool IsTiny() const {
    const int64_t image_values = map.images * map.planes * plane_values();
    return map.crop_pixels() * map.channels * map.planes <= kMaxPoints && 0 < image_values &&
           image_values < 1 << 30 && WorkOfBox(true).nanoseconds() < WorkOfBox(false).nanoseconds();
  }

  // `image` is known to callers that count through the boxes, and is ignored for indexed corners.
  IMGOPS_INLINE void Place(int64_t number, int64_t image, PlacedBox* box) const {
    box->number = number;
    if (!glimpse) return void(box->position = AtCorners{corners}.In(image, map, number));
    box->y = imgops::Place<int64_t>(*glimpse, glimpse->y, offsets[2 * number]);
    box->x = imgops::Place<int64_t>(*glimpse, glimpse->x, offsets[2 * number + 1]);
    box->position = {image, {0, box->y.start, box->x.start}};
  }
};

}  // namespace imgops::cpu
