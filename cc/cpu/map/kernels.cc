// Gather, Sum and Blend on the CPU: hands the work of a Plan to the threads.
#include <optional>
#include <utility>

#include "cc/cpu/cpu_kernels.h"
#include "cc/cpu/map/loops.h"
#include "cc/cpu/memory.h"

namespace imgops::cpu {
namespace {

struct Call {
  const ThreadPool& pool;
  const MapLoops& loops;
  Transfer transfer;
  const char* source;
  char* target;
  FillPattern fill;
  Blending blending;

  void RunRows(const RowBatch& batch) const {
    if (!transfer.adds()) return loops.move_rows(batch, fill.bytes);
    (blending.weights ? loops.blend_rows : loops.sum_rows)(batch, transfer.element.scalar);
  }

  void RunStaged(const Tables& tables, const Work& work) const {
    const int64_t source_bytes = transfer.source_bytes(), target_bytes = transfer.target_bytes();
    RunWorkers(pool, transfer.map.planes, work, [&](WorkQueue& queue) {
      const std::unique_ptr<char[]> stage(new char[target_bytes]);
      queue.ForEach([&](int64_t plane) {
        RunRows({tables.strip, tables.section, 0, tables.writer.rows(),
                 source + plane * source_bytes, stage.get(), source_bytes, 0, /*streams=*/false,
                 blending});
        loops.stream_bytes(target + plane * target_bytes, stage.get(), target_bytes);
      });
    });
  }

  // Work items are rows, ordered by strip, section and plane, so a thread rarely needs a new table.
  void Run(const Tables& tables, const Work& work) const {
    if (tables.stages) return RunStaged(tables, work);
    const TableWriter& writer = tables.writer;
    const int64_t planes = transfer.map.planes, strip_items = planes * writer.rows();
    const int64_t source_bytes = transfer.source_bytes(), target_bytes = transfer.target_bytes();
    RunWorkers(pool, writer.strips() * strip_items, work, [&](WorkQueue& queue) {
      RowPlan later_strip;
      StepList later_section;
      int64_t planned_strip = 0, planned_section = 0;
      for (Span items; queue.Take(&items);) {
        while (items.size() > 0) {
          const int64_t strip = items.begin / strip_items, strip_item = items.begin % strip_items;
          const int64_t section = strip_item / (planes * writer.section_rows());
          if (strip > 0 && std::exchange(planned_strip, strip) != strip)
            PlanLaterStrip(tables, strip, &later_strip);
          if (section > 0 && std::exchange(planned_section, section) != section)
            writer.WriteSection(section, &later_section);
          const StepList& rows = section > 0 ? later_section : tables.section;
          const int64_t height = rows.steps.size();
          const int64_t item = strip_item - section * writer.section_rows() * planes;
          const int64_t plane = item / height, count = Min(planes * height - item, items.size());
          RunRows({strip > 0 ? later_strip : tables.strip, rows, item % height, count,
                   source + plane * source_bytes, target + plane * target_bytes, source_bytes,
                   target_bytes, tables.streams, blending});
          items.begin += count;
        }
      }
    });
  }

  void Run(const Sweep& sweep, const Work& work) const {
    const int bytes = transfer.value_bytes();
    const auto move_from = [&](const char* from) {
      return Sweep::Visitor([this, bytes, from](const Lines& lines) {
        loops.move_lines(lines, bytes, !transfer.gathers(), from, fill.bytes, target);
      });
    };
    if (!transfer.adds()) {
      const auto inside = move_from(source), outside = move_from(nullptr);
      const int64_t count = transfer.gathers() ? sweep.pieces() : sweep.bands();
      return RunWorkers(pool, count, work, [&](WorkQueue& queue) {
        queue.ForEach([&](int64_t item) {
          if (transfer.gathers()) return sweep.WalkPiece(item, inside, outside);
          memset(target + sweep.Band(item).begin * bytes, 0, sweep.Band(item).size() * bytes);
          sweep.WalkBand(item, inside);
        });
      });
    }
    std::optional<ReaderCounts> counts;
    if (transfer.direction == Direction::kMean)
      counts.emplace(transfer.map, transfer.map.channels * transfer.element.parts);
    RunWorkers(pool, sweep.bands(), work, [&](WorkQueue& queue) {
      for (Span bands; queue.Take(&bands);) {
        loops.sum_sweep(sweep, bands, transfer.element.scalar, source, blending,
                        counts ? &*counts : nullptr, target);
      }
    });
  }
};

}  // namespace

void CpuKernels::RunMap(const IndexMap& map, Element element, Direction direction,
                        const void* source, const void* fill, Blending blending,
                        void* target) const {
  const MapLoops& loops = MapLoopsFor(isa_);
  Transfer transfer{blending.weights ? map : map.Coarsened(), element, direction,
                    loops.vector_bytes, loops.has_shuffle};
  // Along one axis, periods leave a sum's terms in their order.
  if (transfer.gathers() || transfer.map.rank() == 1) transfer.map = transfer.map.InPeriods();
  const Call call{pool_,
                  loops,
                  transfer,
                  static_cast<const char*>(source),
                  static_cast<char*>(target),
                  FillPattern(fill, element),
                  blending};
  AskForHugePages(target, transfer.map.planes * transfer.target_bytes());
  const auto plan = PlanFor(transfer, method_);
  std::visit([&](const auto& method) { call.Run(method, plan->work); }, plan->method);
}

void CpuKernels::Gather(const IndexMap& map, Element element, const void* image, const void* fill,
                        void* out) const {
  RunMap(map, element, Direction::kGather, image, fill, {}, out);
}

void CpuKernels::Sum(const IndexMap& map, Element element, const void* values, void* image) const {
  RunMap(map, element, Direction::kSum, values, nullptr, {}, image);
}

void CpuKernels::Blend(const IndexMap& map, Element element, const void* values, Blending blending,
                       void* image) const {
  const Direction plain = blending.mean ? Direction::kMean : Direction::kSum;
  RunMap(map, element, blending.weights ? Direction::kBlend : plain, values, nullptr, blending,
         image);
}

void CpuKernels::GatherShares(const IndexMap& map, Element element, const void* image,
                              void* out) const {
  const int64_t values = map.planes * map.image_pixels() * map.channels * element.parts;
  const int64_t bytes = values * element.scalar_bytes();
  if (values == 0 || Transfer{map, element, Direction::kMean, 0, false}.terms() <= 1) {
    return Gather(map, element, image, nullptr, out);
  }
  const std::unique_ptr<char[]> shares(new char[bytes]);
  AskForHugePages(shares.get(), bytes);
  const ReaderCounts counts(map, map.channels * element.parts);
  RunWorkers(pool_, values, Work().Add(kByte, 2 * bytes).Add(kVector, bytes / kLineBytes),
             [&](WorkQueue& queue) {
               for (Span part; queue.Take(&part);)
                 MapLoopsFor(isa_).divide(counts, part, element.scalar, image, shares.get());
             });
  Gather(map, element, shares.get(), nullptr, out);
}

}  // namespace imgops::cpu
