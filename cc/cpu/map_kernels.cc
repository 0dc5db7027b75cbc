// Gather, Sum and Blend on the CPU.
#include <algorithm>
#include <cstring>
#include <utility>

#include "cc/cpu/cpu_kernels.h"
#include "cc/cpu/pages.h"
#include "cc/cpu/plan/planner.h"

namespace imgops::cpu {
namespace {

// Below these counts, making a table costs more than it saves.
constexpr int64_t kMinElementsForTables = 64;
constexpr int64_t kMinRowsForShuffles = 16;
// A modest share of a last-level cache.
constexpr int64_t kCacheBytes = 12 << 20;

// One call of a kernel, in bytes.
struct Transfer {
  const IndexMap& map;
  Element element;
  Direction direction;
  const char* source;
  char* target;

  bool gathers() const { return direction == Direction::kGather; }
  // A sum in which no pixel has two readers only moves values, as a gather does.
  bool adds() const {
    const auto overlaps = [](const Axis& axis) { return axis.max_readers > 1; };
    return !gathers() && std::any_of(map.axes.begin(), map.axes.end(), overlaps);
  }
  int64_t pixel_bytes() const { return map.channels * element.bytes(); }
  int64_t source_pixels() const { return gathers() ? map.image_pixels() : map.out_pixels(); }
  int64_t target_pixels() const { return gathers() ? map.out_pixels() : map.image_pixels(); }
  Lanes lanes(const Isa& isa) const {
    const int bytes = adds() ? element.scalar_bytes() : element.bytes();
    const int register_bytes = adds() && element.is_float() ? Max(bytes, 4) : bytes;
    return {isa.shuffle_bytes / register_bytes, bytes, register_bytes};
  }
  int64_t traffic() const {
    return map.planes * (map.image_pixels() + map.out_pixels()) * pixel_bytes();
  }
};

// Work items are rows, ordered by strip, section and plane, so a thread rarely needs a new table.
template <class RunRows>
void RunByRow(const ThreadPool& pool, const Isa& isa, const Transfer& transfer,
              const Planner& planner, const RunRows& run_rows) {
  const int64_t planes = transfer.map.planes, strip_items = planes * planner.rows();
  const int64_t source_plane_bytes = transfer.source_pixels() * transfer.pixel_bytes();
  const int64_t target_plane_bytes = transfer.target_pixels() * transfer.pixel_bytes();
  const bool try_shuffles = isa.shuffle_bytes > 0 && transfer.direction != Direction::kBlend &&
                            strip_items >= kMinRowsForShuffles;
  const bool fits_cache = transfer.traffic() <= kCacheBytes;
  RunWorkers(pool, planner.strips() * strip_items, transfer.traffic(), [&](WorkQueue& queue) {
    RowPlan plan;
    StepList section;
    int64_t planned_strip = -1, planned_section = -1;
    for (int64_t item, end; queue.Take(&item, &end);) {
      while (item < end) {
        const int64_t strip = item / strip_items, strip_item = item % strip_items;
        if (std::exchange(planned_strip, strip) != strip) {
          plan.Clear();
          planner.PlanStrip(strip, &plan.runs);
          plan.transpose = planner.AsTranspose();
          if (try_shuffles) plan.TryShuffles(transfer.lanes(isa), transfer.adds(), fits_cache);
          plan.ChooseLookahead(planner.RowPeriod());
        }
        const int64_t first_row =
            strip_item / (planes * planner.section_rows()) * planner.section_rows();
        const int64_t rows = std::min(planner.section_rows(), planner.rows() - first_row);
        if (std::exchange(planned_section, first_row) != first_row) {
          planner.PlanSection(first_row, first_row + rows, &section);
        }
        const int64_t section_item = strip_item - first_row * planes;
        const int64_t plane = section_item / rows;
        const int64_t count = std::min(planes * rows - section_item, end - item);
        run_rows(RowBatch{
            plan, section, section_item % rows, count, transfer.source + plane * source_plane_bytes,
            transfer.target + plane * target_plane_bytes, source_plane_bytes, target_plane_bytes});
        item += count;
      }
    }
  });
}

// `run_pixel(source_plane, pixel, target)` needs no table. It serves tiny tensors, and pixels with
// more sources than a table may hold.
template <class RunRows, class RunPixel>
void Run(const ThreadPool& pool, const Isa& isa, const Transfer& transfer, const RunRows& run_rows,
         const RunPixel& run_pixel) {
  const int64_t pixels = transfer.map.planes * transfer.target_pixels();
  AskForHugePages(transfer.target, pixels * transfer.pixel_bytes());
  if (transfer.traffic() >= kMinElementsForTables * transfer.element.bytes()) {
    const Planner planner(transfer.map, transfer.element.bytes(), transfer.direction);
    if (planner.feasible()) return RunByRow(pool, isa, transfer, planner, run_rows);
  }
  RunWorkers(pool, pixels, transfer.traffic(), [&](WorkQueue& queue) {
    for (int64_t i, end; queue.Take(&i, &end);) {
      for (; i < end; ++i) {
        const int64_t plane = i / transfer.target_pixels();
        run_pixel(transfer.source + plane * transfer.source_pixels() * transfer.pixel_bytes(),
                  i % transfer.target_pixels(), transfer.target + i * transfer.pixel_bytes());
      }
    }
  });
}

void GatherPixel(const Transfer& transfer, const char* fill, const char* plane, int64_t pixel,
                 char* to) {
  int64_t source = 0;
  for (const Axis& axis : transfer.map.axes) {
    const int64_t x = axis.Source(axis.taps.Remainder(axis.tap_stride.Quotient(pixel)),
                                  axis.out.Remainder(axis.out_stride.Quotient(pixel)));
    if (x == kFill) {
      const int bytes = transfer.element.bytes();
      for (int64_t i = 0; i < transfer.pixel_bytes(); i += bytes) memcpy(to + i, fill, bytes);
      return;
    }
    source += x * axis.image_stride;
  }
  memcpy(to, plane + source * transfer.pixel_bytes(), transfer.pixel_bytes());
}

template <class T>
void BlendPixel(const Transfer& transfer, Blending blending, const T* plane, int64_t pixel, T* to) {
  using Wide = Accumulator<T>;
  constexpr int64_t kBatch = 64;
  const IndexMap& map = transfer.map;
  const int64_t channels = map.channels * transfer.element.parts;
  for (int64_t first = 0; first < channels; first += kBatch) {
    const int64_t count = std::min(kBatch, channels - first);
    Wide sums[kBatch] = {}, total_weight = 0;
    ForEachReader(map.axes.data(), map.rank(), pixel, [&](int64_t offset, int64_t tap) {
      const Wide weight = blending.weights ? static_cast<const Wide*>(blending.weights)[tap] : 1;
      const T* from = plane + offset * channels + first;
      for (int64_t i = 0; i < count; ++i) sums[i] += weight * Widen(from[i]);
      total_weight += weight;
    });
    for (int64_t i = 0; i < count; ++i) {
      if (blending.mean) sums[i] = total_weight == 0 ? 0 : sums[i] / total_weight;
      to[first + i] = Narrow<T>(sums[i]);
    }
  }
}

auto PixelBlender(const Transfer& transfer, Blending blending) {
  return [&transfer, blending](const char* plane, int64_t pixel, char* to) {
    VisitScalar(transfer.element.scalar, [&](auto value) {
      using T = decltype(value);
      BlendPixel(transfer, blending, reinterpret_cast<const T*>(plane), pixel,
                 reinterpret_cast<T*>(to));
    });
  };
}

}  // namespace

void CpuKernels::Gather(const IndexMap& map, Element element, const void* image, const void* fill,
                        void* out) const {
  const FillPattern pattern(fill, element);
  const Transfer transfer{map, element, Direction::kGather, static_cast<const char*>(image),
                          static_cast<char*>(out)};
  Run(
      pool_, isa_, transfer, [&](const RowBatch& batch) { isa_.move_rows(batch, pattern.bytes); },
      [&](const char* plane, int64_t pixel, char* to) {
        GatherPixel(transfer, pattern.bytes, plane, pixel, to);
      });
}

void CpuKernels::Sum(const IndexMap& map, Element element, const void* values, void* image) const {
  const Transfer transfer{map, element, Direction::kSum, static_cast<const char*>(values),
                          static_cast<char*>(image)};
  const FillPattern zeros(nullptr, element);
  const auto run_rows = [&](const RowBatch& batch) {
    transfer.adds() ? isa_.sum_rows(batch, element.scalar) : isa_.move_rows(batch, zeros.bytes);
  };
  Run(pool_, isa_, transfer, run_rows, PixelBlender(transfer, {}));
}

void CpuKernels::Blend(const IndexMap& map, Element element, const void* values, Blending blending,
                       void* image) const {
  const Transfer transfer{map, element, Direction::kBlend, static_cast<const char*>(values),
                          static_cast<char*>(image)};
  Run(
      pool_, isa_, transfer,
      [&](const RowBatch& batch) { isa_.blend_rows(batch, element.scalar, blending); },
      PixelBlender(transfer, blending));
}

}  // namespace imgops::cpu
