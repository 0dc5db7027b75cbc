// Gather, Sum and Blend on the CPU: hands the work of a Plan to the threads.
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

  // Work items are rows, ordered by strip, section and plane, so a thread rarely needs a new table.
  void Run(const Tables& tables, const Work& work) const {
    const TableWriter& writer = tables.writer;
    const int64_t planes = transfer.map.planes, strip_items = planes * writer.rows();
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
          const Span own{item, Min(planes * height, item + items.size())};
          const RowPlan& plan = strip > 0 ? later_strip : tables.strip;
          const RowBatch batch{transfer, plan, rows, own, source, target, tables.streams, blending};
          transfer.adds() ? loops.sum_rows(batch) : loops.move_rows(batch, fill.bytes);
          items.begin += own.size();
        }
      }
    });
  }

  void Run(const Sweep& sweep, const Work& work) const {
    const int bytes = transfer.value_bytes(), back = !transfer.gathers();
    const auto move_from = [&](const char* from) -> Sweep::Visitor {
      return [&, from](const Lines& lines) {
        loops.move_lines(lines, bytes, back, from, fill.bytes, target);
      };
    };
    const auto inside = move_from(source), outside = move_from(nullptr);
    std::optional<ReaderCounts> counts;
    if (transfer.direction == Direction::kMean && transfer.adds())
      counts.emplace(transfer.map, transfer.pixel_bytes() / bytes);
    RunWorkers(pool, back ? sweep.bands() : sweep.pieces(), work, [&](WorkQueue& queue) {
      if (transfer.adds())
        return loops.sum_sweep(sweep, queue, transfer.element.scalar, source, blending, counts,
                               target);
      queue.ForEach([&](int64_t item) {
        if (!back) return sweep.WalkPiece(item, inside, outside);
        memset(target + sweep.Band(item).begin * bytes, 0, sweep.Band(item).size() * bytes);
        sweep.WalkBand(item, inside);
      });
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
  const char* const from = static_cast<const char*>(source);
  const Call call{pool_,           loops,   transfer, from, static_cast<char*>(target),
                  {fill, element}, blending};
  AskForHugePages(target, transfer.map.planes * transfer.target_bytes());
  const auto plan = PlanFor(transfer, method_);
  plan->tables ? call.Run(*plan->tables, plan->work) : call.Run(plan->sweep, plan->work);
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
  const Direction direction = blending.weights ? Direction::kBlend : plain;
  RunMap(map, element, direction, values, nullptr, blending, image);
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
