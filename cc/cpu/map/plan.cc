#include "cc/cpu/map/plan.h"

#include <cmath>
#include <fstream>
#include <map>
#include <mutex>

#include "cc/cpu/memory.h"

namespace imgops::cpu {
namespace {

// Up to this many loads and stores for each cache line of traffic, shuffles keep up with memory.
constexpr int64_t kMaxAccessesPerLine = 2;
// A staged plane outweighs the wait for its last stores, and fits a core's own cache with ease.
constexpr int64_t kMinStagedBytes = 16 << 10, kMaxStagedBytes = 256 << 10;
// A plane that grows less is no faster for staging, in which reads and writes cannot overlap.
constexpr int64_t kStagedGrowth = 4;
// A table that is kept is likely to serve several calls.
constexpr double kKeptShare = 1.0 / 8;
// Room for hundreds of usual plans. A full store starts afresh.
constexpr size_t kMaxKeptBytes = 8 << 20, kBytesPerPlan = 4096;

// The work of one strip of one row, which adds up so many rows of the source.
Work WorkOfRow(const Transfer& transfer, const RowPlan& plan, double sources) {
  const double vector = transfer.lanes() * transfer.lane_bytes();
  Work work = Work().Add(kRow, 1);
  if (const auto* transpose = std::get_if<Transpose>(&plan.method)) {
    return work.Add(kTransposeStep, transpose->Steps(transfer.vector_bytes));
  }
  if (const auto* shuffles = std::get_if<Shuffles>(&plan.method)) {
    const double loads = shuffles->list.sources.size();
    work.Add(shuffles->whole_words ? kShuffle : kByteShuffle, loads);
    work.Add(shuffles->load_bytes < vector ? kPartVector : kVector, loads * sources);
    for (const Step& step : shuffles->list.steps)
      work.Add(step.length < vector ? kPartVector : kVector, 1);
    return work;
  }
  for (const Step& run : plan.runs.steps) {
    const double terms = transfer.adds() ? run.count * sources : 1;
    work.Add(kRun, 1).Add(kAddedRun, transfer.adds() * terms);
    if (run.length >= vector) {
      work.Add(kVector, terms * std::ceil(run.length / vector));
    } else if (transfer.adds()) {
      work.Add(kAddedValue, terms * run.length / transfer.lane_bytes());
    }
  }
  return work;
}

// A sample from the middle stands for the whole.
Work WorkOfSweep(const Transfer& transfer, const Sweep& sweep) {
  Work work;
  const Sweep::Visitor count = [&](const Lines& lines) {
    const double starts = lines.starts.size(), values = starts * lines.rows * lines.count;
    const int64_t target = transfer.gathers() ? lines.step.result : lines.step.image;
    const int64_t source = transfer.gathers() ? lines.step.image : lines.step.result;
    const int64_t across = transfer.gathers() ? lines.row_step.image : lines.row_step.result;
    work.Add(kSweepVisit, 1).Add(kSweepStart, starts).Add(kSweepLine, starts * lines.rows);
    if (!lines.places && std::abs(target) <= 1 && std::abs(source) <= 1) {
      work.Add(kVector, values * transfer.value_bytes() / transfer.vector_bytes);
    } else if (target == 1 && across == 1 && Min(lines.rows, lines.count) >= kMinTransposed) {
      const Transpose shape{transfer.value_bytes(), lines.count, lines.rows, 0, 0};
      work.Add(kTransposeStep, starts * shape.Steps(transfer.vector_bytes));
    } else {
      work.Add(transfer.adds() ? kAddedValue : kSweptValue, values);
    }
  };
  if (transfer.gathers()) sweep.WalkPiece(sweep.pieces() / 3, count, count);
  if (!transfer.gathers()) sweep.WalkBand(sweep.bands() / 2, count);
  return Work().Add(work, transfer.gathers() ? sweep.pieces() : sweep.bands());
}

// The two methods add in different orders, which shows from three terms on. So that such a sum has
// the same bits on every processor and in every release, this rule decides, and is never refitted.
// Its unit is a value of a sweep.
bool SumsByTables(const Transfer& transfer, const TableWriter& writer) {
  const auto [in_row, of_rows, pieces, merged_taps] = writer.CountLinks();
  const double planning =
      160 * in_row * (writer.strips() > 1 ? 1 : kKeptShare) +
      40 * of_rows * (writer.rows() > writer.section_rows() ? writer.strips() : kKeptShare);
  const bool shuffles =
      transfer.direction != Direction::kBlend && transfer.map.planes * writer.rows() >= 16;
  const double row = writer.strips() * (8 + 2 * pieces) + (shuffles ? 0 : 4 * in_row / merged_taps);
  return planning + transfer.map.planes * of_rows * row <=
         transfer.map.planes * transfer.source_bytes() / transfer.value_bytes();
}

// Streaming gives up the part of a result that the last cache would have held, so it starts well
// beyond that size. On Intel's Skylake it is no faster, and often slower.
bool StreamingPays([[maybe_unused]] int64_t traffic) {
#ifdef __x86_64__
  // The cache that one core reaches. sysconf adds up those of the whole processor.
  static const int64_t kilobytes = [] {
    int64_t size = 32 << 10;
    return std::ifstream("/sys/devices/system/cpu/cpu0/cache/index3/size") >> size, size;
  }();
  return traffic > 3 * (kilobytes << 10) && __builtin_cpu_is("amd");
#else
  return false;
#endif
}

// These go by the sizes of the caches, which the estimate does not see.
void FitToMemory(const Transfer& transfer, RowPlan* plan, int64_t period) {
  if (auto* shuffles = std::get_if<Shuffles>(&plan->method)) {
    const int64_t accesses = shuffles->list.steps.size() + shuffles->list.sources.size();
    int64_t traffic = 0;
    for (const Step& run : plan->runs.steps) traffic += run.length * (1 + run.count);
    shuffles->side_by_side =
        transfer.traffic() <= kCacheBytes || accesses * kLineBytes >= kMaxAccessesPerLine * traffic;
  }
  plan->Measure(period);
}

void ChooseStores(const Transfer& transfer, Method allowed, Tables* tables) {
  const int64_t bytes = transfer.target_bytes();
  const bool grows = bytes >= kStagedGrowth * transfer.source_bytes();
  // Transposes write parts of lines, and so do rows that write far more than they read.
  const bool scatters = std::holds_alternative<Transpose>(tables->strip.method) ||
                        (grows && !tables->strip.whole_lines);
  tables->streams = allowed == Method::kStreaming || StreamingPays(transfer.traffic());
  tables->stages = tables->streams && scatters && tables->writer.strips() == 1 &&
                   tables->writer.rows() <= tables->writer.section_rows() &&
                   kMinStagedBytes <= bytes && bytes <= kMaxStagedBytes;
}

// The allowed method with the least estimate of time.
Plan Choose(const Transfer& transfer, Method allowed) {
  const Work traffic = Work().Add(kByte, transfer.traffic());
  const Sweep sweep(transfer.map, transfer.pixel_bytes() / transfer.value_bytes());
  const Plan swept{sweep, WorkOfSweep(transfer, sweep).Add(traffic, 1)};
  Tables tables{TableWriter(transfer), {}, {}};
  const TableWriter& writer = tables.writer;
  if (allowed == Method::kFastest && transfer.terms() > 2) {
    allowed = SumsByTables(transfer, writer) ? Method::kTables : Method::kSweep;
  }
  if (allowed == Method::kSweep || !writer.feasible()) return swept;

  const TableWriter::Links links = writer.CountLinks();
  const double later_sections = writer.rows() > writer.section_rows() ? writer.strips() : 0;
  const Work planning = Work(traffic).Add(
      kPlannedLink, links.in_row * (writer.strips() > 1) + links.of_rows * later_sections / 4);
  const double once =
      Work().Add(kPlannedLink, kKeptShare * (links.in_row + links.of_rows / 4)).nanoseconds();
  const double limit = allowed == Method::kFastest ? swept.work.nanoseconds() - once : INFINITY;
  if (planning.nanoseconds() > limit) return swept;

  writer.WriteStrip(0, &tables.strip.runs);
  writer.WriteSection(0, &tables.section);
  const double sources = transfer.adds() ? links.of_rows / writer.rows() : 1;
  const double rows = transfer.map.planes * writer.rows() * writer.width_in_strips();
  Work least = Work(planning).Add(WorkOfRow(transfer, tables.strip, sources), rows);
  const auto consider = [&](Method method, auto candidate) {
    const bool chooses = allowed < Method::kRuns || allowed == Method::kStreaming;
    if (!candidate || !(chooses || allowed == method)) return;
    RowPlan other{{}, std::move(*candidate)};
    const Work work = Work(planning).Add(WorkOfRow(transfer, other, sources), rows);
    if (chooses && work.nanoseconds() >= least.nanoseconds()) return;
    least = work, tables.strip.method = std::move(other.method);
  };
  consider(Method::kTranspose, writer.AsTranspose());
  consider(Method::kShuffles, AsShuffles(transfer, tables.strip.runs));
  if (least.nanoseconds() > limit) return swept;
  FitToMemory(transfer, &tables.strip, writer.RowPeriod());
  ChooseStores(transfer, allowed, &tables);
  return {std::move(tables), least};
}

size_t BytesOf(const Plan& plan) {
  const auto* tables = std::get_if<Tables>(&plan.method);
  if (!tables) return kBytesPerPlan;
  const auto* shuffles = std::get_if<Shuffles>(&tables->strip.method);
  return kBytesPerPlan + tables->section.bytes() + tables->strip.runs.bytes() +
         (shuffles ? shuffles->list.bytes() + 2 * shuffles->permutations.capacity() : 0);
}

}  // namespace

void PlanLaterStrip(const Tables& tables, int64_t strip, RowPlan* plan) {
  const TableWriter& writer = tables.writer;
  writer.WriteStrip(strip, &plan->runs);
  plan->method = std::monostate();
  if (std::holds_alternative<Shuffles>(tables.strip.method)) {
    if (auto shuffles = AsShuffles(writer.transfer(), plan->runs))
      plan->method = std::move(*shuffles);
  }
  FitToMemory(writer.transfer(), plan, writer.RowPeriod());
}

std::shared_ptr<const Plan> PlanFor(const Transfer& t, Method allowed) {
  static auto& mutex = *new std::mutex;
  static auto& kept = *new std::map<Shape, std::shared_ptr<const Plan>>;
  static size_t kept_bytes = 0;
  Shape key{int(t.direction), int(t.element.scalar), t.element.parts, t.vector_bytes,
            t.has_shuffle,    int(allowed),          t.map.planes,    t.map.channels};
  for (const Axis& a : t.map.axes) {
    key.insert(key.end(), {int(a.rule), a.in, a.out, a.taps, a.before, a.stride, a.dilation,
                           a.period, a.rising, a.turn, a.out_stride, a.tap_stride});
  }
  {
    const std::lock_guard lock(mutex);
    if (const auto found = kept.find(key); found != kept.end()) return found->second;
  }
  const auto plan = std::make_shared<const Plan>(Choose(t, allowed));
  const std::lock_guard lock(mutex);
  if ((kept_bytes += BytesOf(*plan)) > kMaxKeptBytes) kept.clear(), kept_bytes = BytesOf(*plan);
  return kept[std::move(key)] = plan;
}

}  // namespace imgops::cpu
