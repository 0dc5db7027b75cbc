// Gather, Sum and Blend on the CPU.
#include <algorithm>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>

#include "cc/cpu/cpu_kernels.h"
#include "cc/cpu/mean.h"
#include "cc/cpu/pages.h"
#include "cc/cpu/plan/cache.h"
#include "cc/cpu/plan/planner.h"

namespace imgops::cpu {
namespace {

// A modest share of a last-level cache.
constexpr int64_t kCacheBytes = 12 << 20;

// A staged plane outweighs the wait for its last stores, and fits a core's own cache with ease.
constexpr int64_t kMinStagedBytes = 16 << 10, kMaxStagedBytes = 256 << 10;
// A plane that grows less is no faster for staging, in which reads and writes cannot overlap.
constexpr int64_t kStagedGrowth = 4;

// One call of a kernel, in bytes.
struct Transfer {
  IndexMap map;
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
  // A gather moves the widest words that divide a pixel, and a sum adds scalars.
  int value_bytes() const {
    return gathers() ? std::gcd<int64_t>(pixel_bytes(), 16) : element.scalar_bytes();
  }
  int64_t traffic() const {
    return map.planes * (map.image_pixels() + map.out_pixels()) * pixel_bytes();
  }
};

// For plans that write parts of lines: transposes, and rows that write far more than they read.
bool StagingPays(const Transfer& transfer, const Planner& planner, const RowPlan& plan) {
  const int64_t bytes = transfer.target_pixels() * transfer.pixel_bytes();
  const bool grows = transfer.target_pixels() >= kStagedGrowth * transfer.source_pixels();
  return (plan.transpose || (grows && !plan.whole_lines)) && planner.strips() == 1 &&
         planner.rows() <= planner.section_rows() && kMinStagedBytes <= bytes &&
         bytes <= kMaxStagedBytes;
}

// Makes each plane in the cache, and streams it from there.
template <class RunRows>
void RunStaged(const ThreadPool& pool, const Isa& isa, const Transfer& transfer,
               const FirstTables& tables, int64_t rows, const RunRows& run_rows) {
  const int64_t source_bytes = transfer.source_pixels() * transfer.pixel_bytes();
  const int64_t target_bytes = transfer.target_pixels() * transfer.pixel_bytes();
  RunWorkers(pool, transfer.map.planes, transfer.traffic(), [&](WorkQueue& queue) {
    const std::unique_ptr<char[]> stage(new char[target_bytes]);
    for (int64_t plane, end; queue.Take(&plane, &end);) {
      for (; plane < end; ++plane) {
        run_rows(RowBatch{tables.strip, tables.section, 0, rows,
                          transfer.source + plane * source_bytes, stage.get(), source_bytes, 0,
                          /*streams=*/false});
        isa.stream_bytes(transfer.target + plane * target_bytes, stage.get(), target_bytes);
      }
    }
  });
}

// Work items are rows, ordered by strip, section and plane, so a thread rarely needs a new table.
// Returns false, with nothing done, if the tables turn out not to pay.
template <class RunRows>
bool RunByRow(const ThreadPool& pool, const Isa& isa, const Transfer& transfer,
              const Planner& planner, Method method, const RunRows& run_rows) {
  const int64_t planes = transfer.map.planes, strip_items = planes * planner.rows();
  const int64_t source_plane_bytes = transfer.source_pixels() * transfer.pixel_bytes();
  const int64_t target_plane_bytes = transfer.target_pixels() * transfer.pixel_bytes();
  const bool try_shuffles = isa.shuffle_bytes > 0 && planner.worth_shuffling();
  const auto plan_strip = [&](int64_t strip, RowPlan* plan) {
    plan->Clear();
    planner.PlanStrip(strip, &plan->runs);
    plan->transpose = planner.AsTranspose();
    if (try_shuffles) {
      plan->TryShuffles(transfer.lanes(isa), transfer.adds(), transfer.traffic() <= kCacheBytes);
    }
    plan->MeasureRuns();
    plan->ChooseLookahead(planner.RowPeriod());
  };
  const Element element = transfer.element;
  const auto first = CachedTables(
      transfer.map,
      {static_cast<int>(transfer.direction), static_cast<int>(element.scalar), element.parts,
       isa.shuffle_bytes},
      [&](FirstTables* tables) {
        plan_strip(0, &tables->strip);
        planner.PlanSection(0, std::min(planner.section_rows(), planner.rows()), &tables->section);
      });
  // A sum's method must not depend on the plan, which depends on the instruction set.
  if (method == Method::kFastest && transfer.gathers() && first->strip.MovesSingleWords())
    return false;
  const bool streams = method == Method::kStreaming || StreamingPays(transfer.traffic());
  if (streams && StagingPays(transfer, planner, first->strip)) {
    RunStaged(pool, isa, transfer, *first, planner.rows(), run_rows);
    return true;
  }
  RunWorkers(pool, planner.strips() * strip_items, transfer.traffic(), [&](WorkQueue& queue) {
    RowPlan later_strip;
    StepList later_section;
    int64_t planned_strip = 0, planned_section = 0;
    for (int64_t item, end; queue.Take(&item, &end);) {
      while (item < end) {
        const int64_t strip = item / strip_items, strip_item = item % strip_items;
        if (strip > 0 && std::exchange(planned_strip, strip) != strip) {
          plan_strip(strip, &later_strip);
        }
        const int64_t first_row =
            strip_item / (planes * planner.section_rows()) * planner.section_rows();
        const int64_t rows = std::min(planner.section_rows(), planner.rows() - first_row);
        if (first_row > 0 && std::exchange(planned_section, first_row) != first_row) {
          planner.PlanSection(first_row, first_row + rows, &later_section);
        }
        const RowPlan& plan = strip > 0 ? later_strip : first->strip;
        const StepList& section = first_row > 0 ? later_section : first->section;
        const int64_t section_item = strip_item - first_row * planes;
        const int64_t plane = section_item / rows;
        const int64_t count = std::min(planes * rows - section_item, end - item);
        run_rows(RowBatch{plan, section, section_item % rows, count,
                          transfer.source + plane * source_plane_bytes,
                          transfer.target + plane * target_plane_bytes, source_plane_bytes,
                          target_plane_bytes, streams});
        item += count;
      }
    }
  });
  return true;
}

// Runs the transfer by tables if they pay, and else hands a Sweep to `run_sweep`.
template <class RunRows, class RunSweep>
void Run(const ThreadPool& pool, const Isa& isa, Method method, const Transfer& transfer,
         const RunRows& run_rows, const RunSweep& run_sweep) {
  AskForHugePages(transfer.target,
                  transfer.map.planes * transfer.target_pixels() * transfer.pixel_bytes());
  const Planner planner(transfer.map, transfer.element.bytes(), transfer.direction);
  const int64_t pixel_values = transfer.pixel_bytes() / transfer.value_bytes();
  const int64_t values = transfer.map.planes * transfer.map.out_pixels() * pixel_values;
  const bool tries_tables = method != Method::kSweep && planner.feasible() &&
                            (method != Method::kFastest || planner.Pays(values));
  if (tries_tables && RunByRow(pool, isa, transfer, planner, method, run_rows)) return;
  run_sweep(Sweep(transfer.map, pixel_values));
}

auto SweepThatAdds(const ThreadPool& pool, const Isa& isa, const Transfer& transfer,
                   Blending blending) {
  return [&pool, &isa, &transfer, blending](const Sweep& sweep) {
    RunWorkers(pool, sweep.bands(), transfer.traffic(), [&](WorkQueue& queue) {
      for (int64_t begin, end; queue.Take(&begin, &end);) {
        isa.sum_sweep(sweep, begin, end, transfer.element.scalar, transfer.source, blending,
                      transfer.target);
      }
    });
  };
}

}  // namespace

void CpuKernels::Gather(const IndexMap& map, Element element, const void* image, const void* fill,
                        void* out) const {
  const FillPattern pattern(fill, element);
  const Transfer transfer{map.Coarsened(), element, Direction::kGather,
                          static_cast<const char*>(image), static_cast<char*>(out)};
  const auto move_from = [&, word_bytes = transfer.value_bytes()](const char* source) {
    return Sweep::Visitor([&, word_bytes, source](const Lines& lines) {
      isa_.move_lines(lines, word_bytes, source, pattern.bytes, transfer.target);
    });
  };
  const auto run_sweep = [&](const Sweep& sweep) {
    const auto inside = move_from(transfer.source), outside = move_from(nullptr);
    RunWorkers(pool_, sweep.pieces(), transfer.traffic(), [&](WorkQueue& queue) {
      for (int64_t piece, end; queue.Take(&piece, &end);) {
        for (; piece < end; ++piece) sweep.WalkPiece(piece, inside, outside);
      }
    });
  };
  const auto run_rows = [&](const RowBatch& batch) { isa_.move_rows(batch, pattern.bytes); };
  Run(pool_, isa_, method_, transfer, run_rows, run_sweep);
}

void CpuKernels::Sum(const IndexMap& map, Element element, const void* values, void* image) const {
  const Transfer transfer{map.Coarsened(), element, Direction::kSum,
                          static_cast<const char*>(values), static_cast<char*>(image)};
  const FillPattern zeros(nullptr, element);
  const auto run_rows = [&](const RowBatch& batch) {
    transfer.adds() ? isa_.sum_rows(batch, element.scalar) : isa_.move_rows(batch, zeros.bytes);
  };
  Run(pool_, isa_, method_, transfer, run_rows, SweepThatAdds(pool_, isa_, transfer, {}));
}

void CpuKernels::Blend(const IndexMap& map, Element element, const void* values, Blending blending,
                       void* image) const {
  const Transfer transfer{blending.weights ? map : map.Coarsened(), element, Direction::kBlend,
                          static_cast<const char*>(values), static_cast<char*>(image)};
  if (blending.mean && !blending.weights && CanDivideSums(transfer.map, element)) {
    Sum(map, element, values, image);
    return DivideByReaders(pool_, transfer.map, element, image);
  }
  Run(
      pool_, isa_, method_, transfer,
      [&](const RowBatch& batch) { isa_.blend_rows(batch, element.scalar, blending); },
      SweepThatAdds(pool_, isa_, transfer, blending));
}

}  // namespace imgops::cpu
