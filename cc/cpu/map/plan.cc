#include "cc/cpu/map/plan.h"

#include <cmath>
#include <fstream>
#include <map>
#include <mutex>

namespace imgops::cpu {
namespace {

// A table that is kept is likely to serve several calls.
constexpr double kKeptShare = 1.0 / 8;
// Room for hundreds of usual plans. A full store starts afresh.
constexpr size_t kMaxKeptBytes = 8 << 20, kBytesPerPlan = 4096;

// The instructions that load, permute or store a vector, for a value of a matrix whose shorter side
// is given.
double StepsToTranspose(const Transfer& transfer, int64_t shorter) {
  const int rounds = std::ilogb(Min<int64_t>(Min(16, transfer.lanes()), shorter));
  return (2.0 + rounds) / (1 << rounds);
}

// The work of one strip of one row, which adds up so many rows of the source.
Work WorkOfRow(const Transfer& transfer, const RowPlan& plan, double sources) {
  const double vector = transfer.lanes() * transfer.lane_bytes();
  Work work = Work().Add(kRow, 1);
  if (plan.transpose) {
    const Axis& a = plan.transpose->windows;
    const double added = transfer.adds() * a.taps * sources, values = a.taps * a.out;
    work.Add(kTransposeStep,
             (added ? 1.0 * a.in : values) * StepsToTranspose(transfer, Min(a.out, a.taps)));
    return work.Add(kAddedRun, added).Add(kVector, added * a.out / transfer.lanes());
  }
  if (const auto& shuffles = plan.shuffles) {
    const double loads = shuffles->list.sources.size();
    work.Add(shuffles->whole_words ? kShuffle : kByteShuffle, loads);
    work.Add(shuffles->load_bytes < vector ? kPartVector : kVector, loads * sources);
    for (const Step& step : shuffles->list.steps)
      work.Add(step.length < vector ? kPartVector : kVector, 1);
    return work;
  }
  for (const Step& run : plan.runs.steps) {
    const double terms = transfer.adds() ? run.count * sources : 1;
    work.Add(kRun, 1).Add(kAddedRun, transfer.adds() * terms * (plan.runs.taps.empty() ? 1 : 4));
    work.Add(kVector, terms * Max(std::ceil(run.length / vector), 2.0));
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
      work.Add(kTransposeStep, values * StepsToTranspose(transfer, Min(lines.rows, lines.count)));
    } else {
      work.Add(transfer.adds() ? kAddedValue : kSweptValue, values);
    }
  };
  const int64_t parts = transfer.gathers() ? sweep.pieces() : sweep.bands();
  transfer.gathers() ? sweep.WalkPiece(parts / 3, count, count) : sweep.WalkBand(parts / 2, count);
  return Work().Add(work, parts * (transfer.direction == Direction::kBlend ? 2 : 1));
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

// The allowed method with the least estimate of time.
Plan Choose(const Transfer& transfer, Method allowed) {
  // Tables and sweeps add in different orders, which shows from three terms on. So that every
  // processor gives the same bits, all choose between them as one with AVX2 would.
  if (allowed == Method::kFastest && transfer.terms() > 2 && transfer.vector_bytes != 32) {
    const Plan model =
        Choose({transfer.map, transfer.element, transfer.direction, 32, true}, allowed);
    allowed = model.tables ? Method::kTables : Method::kSweep;
  }
  const Work traffic = Work().Add(kByte, transfer.traffic());
  const Sweep sweep(transfer.map, transfer.pixel_bytes() / transfer.value_bytes());
  const Plan swept{
      sweep, {}, WorkOfSweep(transfer, sweep).Add(traffic, 1).Add(kSweptByte, transfer.traffic())};
  Tables tables{TableWriter(transfer), {}, {}};
  const TableWriter& writer = tables.writer;
  if (allowed == Method::kSweep || !writer.feasible()) return swept;

  const TableWriter::Links links = writer.CountLinks();
  const double later_sections = writer.rows() > writer.section_rows() ? writer.strips() : 0;
  const Work planning = Work(traffic).Add(
      kPlannedLink, links.in_row * (writer.strips() > 1) + links.of_rows * later_sections / 4);
  const double once =
      Work().Add(kPlannedLink, kKeptShare * (links.in_row + links.of_rows / 4)).nanoseconds();
  const double limit = allowed == Method::kFastest ? swept.work.nanoseconds() - once : INFINITY;
  if (planning.nanoseconds() > limit) return swept;

  RowPlan& strip = tables.strip;
  writer.WriteStrip(0, &strip.runs);
  writer.WriteSection(0, &tables.section);
  const double sources = transfer.adds() ? links.of_rows / writer.rows() : 1;
  const double rows = transfer.map.planes * writer.rows() * writer.width_in_strips();
  const auto total = [&](const RowPlan& row) {
    return Work(planning).Add(WorkOfRow(transfer, row, sources), rows);
  };
  RowPlan transposed{{}, {}, writer.AsTranspose()},
      shuffled{{}, AsShuffles(transfer, strip.runs), {}};
  const auto takes = [&](Method method, const RowPlan& other) {
    const bool chooses = allowed < Method::kRuns || allowed == Method::kStreaming;
    return chooses ? total(other).nanoseconds() < total(strip).nanoseconds() : allowed == method;
  };
  if (shuffled.shuffles && takes(Method::kShuffles, shuffled))
    strip.shuffles.swap(shuffled.shuffles);
  if (transposed.transpose && takes(Method::kTranspose, transposed))
    strip.shuffles.reset(), strip.transpose = transposed.transpose;
  const Work least = total(strip);
  if (least.nanoseconds() > limit) return swept;
  strip.FitToMemory(transfer, writer.RowPeriod());
  tables.streams = allowed == Method::kStreaming || StreamingPays(transfer.traffic());
  return {sweep, std::move(tables), least};
}

size_t BytesOf(const Plan& plan) {
  const auto& tables = plan.tables;
  if (!tables) return kBytesPerPlan;
  const auto& shuffles = tables->strip.shuffles;
  return kBytesPerPlan + tables->section.bytes() + tables->strip.runs.bytes() +
         (shuffles ? shuffles->list.bytes() + 2 * shuffles->permutations.capacity() : 0);
}

}  // namespace

void PlanLaterStrip(const Tables& tables, int64_t strip, RowPlan* plan) {
  const TableWriter& writer = tables.writer;
  writer.WriteStrip(strip, &plan->runs);
  plan->shuffles = tables.strip.shuffles ? AsShuffles(writer.transfer(), plan->runs) : std::nullopt;
  plan->FitToMemory(writer.transfer(), writer.RowPeriod());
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
