// The ops that an IndexMap describes: pad, resize, im2col, and their adjoints.
#include <algorithm>

#include "cc/core/operations.h"

namespace imgops {

void ReadSpec(const Attributes& a, PadSpec* spec) {
  for (const std::string& mode : a.Words("modes")) {
    spec->modes.push_back(ParsePadMode(mode));
  }
  spec->contiguous = a.Flag("contiguous");
  spec->strict = a.Flag("strict");
  spec->channels_last = a.Flag("channels_last");
}

void ReadSpec(const Attributes& a, ResizeSpec* spec) {
  *spec = {ParseSampling(a.Word("sampling")), a.Flag("channels_last")};
}

void ReadSpec(const Attributes& a, PatchSpec* spec) {
  *spec = {a.Integers("ksizes"), a.Integers("strides"), a.Integers("dilations"),
           a.Integers("pads"),   a.Flag("same"),        a.Flag("channels_last")};
}

namespace {

void Pad(const PadSpec& spec, const Invocation& op) {
  const Shape image = op.shape(0), paddings = op.Sizes("paddings", 1);
  const void* const fill = op.FillValue(2);
  if (paddings.size() == 2 * image.size()) op.MixesFirstAxis();
  const Shape padded = spec.OutputShape(image, paddings);
  // map_tiles pads by amounts that are known only at run time, and are often all 0.
  const bool unchanged = std::all_of(paddings.begin(), paddings.end(), std::logical_not<>());
  void* const y = unchanged ? op.OutputOverInput(true) : op.Output(padded);
  if (y != nullptr && y != op.Data(0)) {
    op.kernels().Gather(spec.Map(image, paddings), op.element(), op.Data(0), fill, y);
  }
}

void PadGrad(const PadSpec& spec, const Invocation& op) {
  const Shape paddings = op.Sizes("paddings", 1), image = spec.ImageShape(op.shape(0), paddings);
  if (paddings.size() == 2 * image.size()) op.MixesFirstAxis();
  if (void* dx = op.Output(image)) {
    op.kernels().Sum(spec.Map(image, paddings), op.element(), op.Data(0), dx);
  }
}

void ResizeNearest(const ResizeSpec& spec, const Invocation& op) {
  const Shape image = op.shape(0), size = op.Sizes("size", 1);
  const std::vector<float> scale = op.Factors("scale", 2);
  const Shape resized = size.empty() && !scale.empty() ? spec.ScaledShape(image, scale)
                                                       : spec.OutputShape(image, size);
  if (image.size() == 3 && spec.channels_last) op.MixesFirstAxis();
  if (void* y = op.Output(resized)) {
    op.kernels().Gather(spec.Map(image, resized), op.element(), op.Data(0), nullptr, y);
  }
}

void ResizeNearestGrad(const ResizeSpec& spec, const Invocation& op) {
  const Shape resized = op.shape(0), image = spec.OutputShape(resized, op.Sizes("size", 1));
  if (image.size() == 3 && spec.channels_last) op.MixesFirstAxis();
  if (void* dx = op.Output(image)) {
    op.kernels().Sum(spec.Map(image, resized), op.element(), op.Data(0), dx);
  }
}

struct Im2ColSpec : PatchSpec {
  bool shares = false;
};

void ReadSpec(const Attributes& a, Im2ColSpec* spec) {
  imgops::ReadSpec(a, static_cast<PatchSpec*>(spec));
  spec->shares = a.Flag("shares");
}

void Im2Col(const Im2ColSpec& spec, const Invocation& op) {
  Require(!spec.shares || op.element().is_float(), "shares need a floating-point input");
  const Shape image = op.shape(0);
  void* const columns = op.Output(spec.ColumnsShape(image));
  if (columns == nullptr) return;
  if (spec.shares)
    return op.kernels().GatherShares(spec.Map(image), op.element(), op.Data(0), columns);
  op.kernels().Gather(spec.Map(image), op.element(), op.Data(0), nullptr, columns);
}

struct FoldSpec : PatchSpec {
  bool weighted = false, mean = false, allow_empty = false;
};

void ReadSpec(const Attributes& a, FoldSpec* spec) {
  imgops::ReadSpec(a, static_cast<PatchSpec*>(spec));
  spec->weighted = a.Flag("weighted");
  spec->mean = a.Flag("mean");
  spec->allow_empty = a.Flag("allow_empty");
}

void Fold(const FoldSpec& spec, const Invocation& op) {
  const Shape size = op.Sizes("output_size", 1);
  if (!spec.allow_empty) RequireWithin("output_size", size, 1);
  const Shape image = spec.ImageShape(op.shape(0), size);
  const bool blends = spec.weighted || spec.mean;
  Require(!blends || op.element().is_float(), "a mean or weights need a floating-point input");
  if (spec.weighted) {
    RequireShape("weights", op.shape(2), spec.kernel);
    Require(op.element(2) == op.element().real(),
            "weights must be float64 for an input of double precision, and else float32");
  }
  void* y = op.Output(image);
  if (y == nullptr) return;
  if (!blends) return op.kernels().Sum(spec.Map(image), op.element(), op.Data(0), y);
  op.kernels().Blend(spec.Map(image), op.element(), op.Data(0),
                     {spec.weighted ? op.Data(2, op.element().real()) : nullptr, spec.mean}, y);
}

}  // namespace

std::vector<OperationKind> MapOperations() {
  return {
      {IMGOPS_KIND(Pad, PadSpec), {"paddings"}, {"x", "constant", "y"}},
      {IMGOPS_KIND(PadGrad, PadSpec), {"paddings"}, {"dy", "dx"}},
      {IMGOPS_KIND(ResizeNearest, ResizeSpec), {"size", "scale"}, {"x", "y"}},
      {IMGOPS_KIND(ResizeNearestGrad, ResizeSpec), {"size"}, {"dy", "dx"}},
      {IMGOPS_KIND(Im2Col, Im2ColSpec), {}, {"x", "columns"}},
      {IMGOPS_KIND(Fold, FoldSpec), {"output_size"}, {"columns", "weights", "y"}},
  };
}

}  // namespace imgops
