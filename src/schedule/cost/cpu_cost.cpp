#include "schedule/cost/cpu_cost.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "schedule/streams.h"
#include "support/arithmetic.h"

namespace veritune {
namespace {

// A typical out-of-order core.
constexpr double arithmetic_per_cycle = 2;
constexpr double loads_per_cycle = 2;
/// Measured on a Zen 3, with each from another row. Only a tile of one vector reaches this limit.
constexpr double broadcasts_per_cycle = 1.3;
constexpr double instructions_per_cycle = 4.5;
constexpr double arithmetic_latency = 4;
constexpr double loop_entry_cycles = 5;
constexpr double tile_cycles = 10;
constexpr double task_cycles = 100;
constexpr double wake_cycles = 1200;

// What a byte adds to the time after most of its transfer has overlapped with arithmetic.
constexpr double l2_cycles_per_byte = 1.0 / 200;
constexpr double l3_cycles_per_byte = 1.0 / 32;
constexpr double far_cycles_per_byte = 1.0 / 12;
constexpr double cold_weight_cycles_per_byte = 1.0 / 10;
/// What no overlap hides.
constexpr double memory_cycles_per_byte = 1.0 / 6;

double bytes_in(DType dtype) {
  return static_cast<double>(size_of(dtype));
}

/// By what loop/elementwise.h expands it into. `dtype` is that of its last operand.
double length_of(ScalarOp op, DType dtype, DType result) {
  const double by_precision = dtype == DType::float64 ? 1.5 : 1;
  switch (op) {
    case ScalarOp::div: return is_float(dtype) ? 8 : 60;
    case ScalarOp::rem: return is_float(dtype) ? 400 : 60;
    case ScalarOp::pow: return 200 * by_precision;
    case ScalarOp::shift_left:
    case ScalarOp::shift_right: return 4;
    case ScalarOp::floor:
    case ScalarOp::round: return 8;
    case ScalarOp::exp: return 20 * by_precision;
    case ScalarOp::expm1:
    case ScalarOp::tanh:
    case ScalarOp::erf: return 30 * by_precision;
    case ScalarOp::log:
    case ScalarOp::log1p:
    case ScalarOp::atan: return 40 * by_precision;
    case ScalarOp::sin:
    case ScalarOp::cos: return 150 * by_precision * by_precision;
    case ScalarOp::cast:
      if (is_narrow(result)) return 22;
      return !is_float(dtype) || dtype == result ? 1 : size_of(result) <= 2 ? 4 : 8;
    default: return 1;
  }
}

/// How far a read moves along the innermost reduced axis from one row to the next, if it slides.
int64_t slide_per_row(const Stage& stage, const Nest& nest, const Read& read) {
  if (nest.schedule.along_terms || !uses(read.access, nest.vector_axis)) return 0;
  for (const Affine& index : read.access) {
    if (index.coefficient(stage.reduced.back()) == 1) {
      return std::abs(index.coefficient(nest.row_axis));
    }
  }
  return 0;
}

/// Short runs of memory waste the rest of their lines, and end before a prefetcher notices them.
double scatter_factor(int64_t run, int64_t row) {
  return run < row ? 1 + 48 / real(run) : 1;
}

/// The instructions of one step of a product of bytes.
struct DotCost {
  double per_sum = 1;
  double per_row = 0;
  double per_vector = 0;
};

DotCost dot_cost(const Stage& stage, const Nest& nest, const Machine& machine) {
  const DotInstruction* instruction = dot_of(machine.platform());
  if (nest.terms_per_step == 1) return {stage.has_nibbles ? 2.0 : 1.0};
  if (stage.has_nibbles) return {instruction != nullptr ? 2 : 4.5, 0, 3};
  if (instruction == nullptr) return {4, 2, 3};
  return instruction->is_signed ? DotCost{2, 1, 2} : DotCost();
}

/// The cycles that one stage adds to one task.
class StageCost {
 public:
  StageCost(const Kernel& kernel, const Stage& stage, const Nest& nest, const Machine& machine)
      : kernel_(kernel), stage_(stage), nest_(nest), schedule_(nest.schedule), machine_(machine) {
    rows_ = nest.spans[nest.row_axis].extent * nest.spans[nest.merged_axis].extent;
    columns_ = schedule_.along_terms ? Extent(1) : nest.spans[nest.vector_axis].extent;
    for (const size_t axis : nest.outer_axes) outer_ *= real(nest.spans[axis].extent);
  }

  double arithmetic() const {
    const auto pieces = [](int64_t total, int64_t size) {
      return std::array{std::pair(size, total / size), std::pair(total % size, int64_t{1})};
    };
    double cycles = 0;
    for (const auto& [rows, row_count] : pieces(rows_, schedule_.rows)) {
      for (const auto& [columns, column_count] : pieces(columns_, nest_.width())) {
        if (rows == 0 || columns == 0) continue;
        const int64_t vectors =
            schedule_.along_terms ? schedule_.vectors : ceil_div(columns, schedule_.lanes);
        cycles += real(row_count * column_count) * one_tile(real(rows), real(vectors));
      }
    }
    const int64_t spilled =
        registers_needed(stage_, nest_, machine_) - traits_of(machine_.isa).registers;
    return cycles * outer_ * (rows_collide() ? 1.2 : 1) *
           (spilled > 0 ? 1.3 + 0.1 * real(spilled) : 1);
  }

  /// What the tiles read again because it did not stay in the nearer cache.
  double traffic_within_task() const {
    std::vector<Span> tile = nest_.spans;
    for (size_t axis = 0; axis < stage_.rank; ++axis) tile[axis].extent = 1;
    tile[nest_.row_axis].extent = std::min<int64_t>(schedule_.rows, stage_.axes[nest_.row_axis]);
    if (!schedule_.along_terms) tile[nest_.vector_axis].extent = nest_.width();
    const double row_tiles = outer_ * real(ceil_div(rows_, schedule_.rows));
    const double panels = real(ceil_div(columns_, nest_.width()));

    double cycles = 0;
    for (const Read& read : stage_.terms) {
      const bool by_row = uses(read.access, nest_.row_axis);
      const bool by_panel = uses(read.access, nest_.vector_axis);
      const bool stays = schedule_.vectors_outer ? !by_row : !by_panel;
      const double per_tile = bytes_of(read, tile);
      const double per_task = bytes_of(read, nest_.spans);
      const double reused = stays ? per_tile : per_task;
      const double all_tiles = per_tile * row_tiles * panels;
      if (reused > real(machine_.l1) * 0.6) cycles += all_tiles * l2_cycles_per_byte;
      // A narrow tile that walks down the rows takes a part of each line and page many times over.
      const bool is_strided = schedule_.vectors_outer && by_row && by_panel;
      const double passes = schedule_.vectors_outer ? (by_panel && !is_strided ? 1 : panels)
                                                    : (by_row ? 1 : row_tiles);
      if (reused > real(machine_.l2) * 0.6) {
        cycles += reused * (stays ? row_tiles * panels : passes - 1) * l3_cycles_per_byte;
      }
      if (is_strided && panels > 1) cycles += per_task * l3_cycles_per_byte;
    }
    // The same holds for the stores, unless the arithmetic between them hides it.
    if (schedule_.vectors_outer && panels > 1) {
      cycles += outer_ * real(rows_ * columns_) * bytes_in(stage_.dtype) * l3_cycles_per_byte;
    }
    return cycles;
  }

  /// The share of a cold weight's cost that prefetching leaves.
  double exposed_share() const { return schedule_.prefetch ? 0.4 : 1; }

  /// What the last panel's idle lanes add to a weight that was made narrow to save room.
  double idle_share(const Read& read) const {
    if (size_of(read.dtype) >= 4 || !nest_.has_panels_of(read)) return 0;
    const int64_t columns = stage_.axes[nest_.vector_axis];
    return real(round_up(columns, nest_.width()) - columns) / real(columns);
  }

 private:
  /// Whether more of a tile's rows fall into one set of the first cache than it has ways.
  bool rows_collide() const {
    constexpr int64_t bytes_of_way = 4096;
    if (stage_.terms.empty() || !kernel_.graph[stage_.terms[0].value].is<Input>()) return false;
    const Read& read = stage_.terms[0];
    const int64_t pitch =
        flatten(read.access, dense_strides(read.shape)).coefficient(nest_.row_axis) *
        static_cast<int64_t>(size_of(read.dtype));
    const int64_t sets = bytes_of_way / std::gcd(pitch, bytes_of_way);
    return pitch != 0 && ceil_div(schedule_.rows, sets) > machine_.l1 / bytes_of_way;
  }

  double loads_of(const Read& read, bool packed, double rows, double vectors) const {
    double count =
        uses(read.access, nest_.row_axis) || uses(read.access, nest_.merged_axis) ? rows : 1;
    if (const double slide = real(slide_per_row(stage_, nest_, read)); slide > 0) {
      count = std::min(count, ((rows - 1) * slide + schedule_.unroll) / schedule_.unroll);
    }
    if (read.padded && (schedule_.merge_rows || !read.skippable)) count *= 4;
    if (!uses(read.access, nest_.vector_axis)) return count;
    const int64_t stride =
        flatten(read.access, dense_strides(read.shape)).coefficient(nest_.vector_axis);
    return count * vectors * (packed || stride == 1 ? 1 : 2.0 * schedule_.lanes);
  }

  double one_tile(double rows, double vectors) const {
    const double results = rows * (schedule_.along_terms ? 1 : vectors);
    const double operations = epilogue_length(kernel_.graph, stage_);
    double loads = 0;
    for (const Read& read : stage_.others) loads += loads_of(read, false, rows, vectors);
    // One chain takes about as long as eight do together, and each row needs its own pointers.
    const double chains = stage_.chases ? std::max(results, 8.0) + rows - 1 : results;
    const double epilogue =
        std::max({chains * operations / arithmetic_per_cycle, results, loads / loads_per_cycle});
    return tile_cycles + epilogue * epilogue_trips(kernel_.graph, stage_) +
           (stage_.reduction ? reduction(rows, vectors) : 0);
  }

  double reduction(double rows, double vectors) const {
    if (stage_.table) {
      const double terms = real(stage_.table->size()) * density_of(*stage_.table);
      return vectors * (terms / arithmetic_per_cycle + loads_of(stage_.terms[0], false, 1, 1));
    }
    double loads =
        real((schedule_.prefetch ? 1 : 0) + (schedule_.stream ? 2 : 0)) / schedule_.unroll;
    for (size_t term = 0; term < stage_.terms.size(); ++term) {
      loads += loads_of(stage_.terms[term], nest_.packed[term], rows, vectors);
    }
    const DotCost dot = dot_cost(stage_, nest_, machine_);
    double operations = rows * vectors * (stage_.combiner == ScalarOp::add ? dot.per_sum : 2) +
                        rows * dot.per_row + vectors * dot.per_vector;
    if (stage_.has_bytes && nest_.terms_per_step == 1) operations += loads;
    if (is_narrow(stage_.terms.back().dtype)) operations += vectors;
    const double instructions = operations + loads + 4.0 / schedule_.unroll;
    const bool broadcasts =
        stage_.terms.size() == 2 && !uses(stage_.terms[0].access, nest_.vector_axis);
    const double load_cycles =
        std::max(loads / loads_per_cycle, broadcasts ? rows / broadcasts_per_cycle : 0);
    // Having just enough independent sums to cover the latency never quite does.
    const double step =
        std::max({operations / arithmetic_per_cycle, load_cycles, arithmetic_latency * 1.1,
                  instructions / instructions_per_cycle}) +
        0.02 * instructions;
    const int64_t inner = stage_.axes[stage_.reduced.back()] / nest_.terms_per_step;
    double entries = 1;
    for (const size_t axis : stage_.reduced) entries *= real(stage_.axes[axis]);
    entries /= real(inner * nest_.terms_per_step);
    if (schedule_.along_terms) {
      return entries * (real(ceil_div(inner, nest_.width())) * step + loop_entry_cycles) +
             rows * (vectors + 2 * std::log2(schedule_.lanes));
    }
    return entries * (real(inner) * step + (schedule_.unroll < inner ? loop_entry_cycles : 1));
  }

  const Kernel& kernel_;
  const Stage& stage_;
  const Nest& nest_;
  const StageSchedule& schedule_;
  const Machine& machine_;
  int64_t rows_;
  int64_t columns_;
  double outer_ = 1;
};

/// In bytes, for one task.
struct Scratch {
  double size = 0;
  double traffic = 0;  ///< a box is written once, and read by each stage that needs it
};

Scratch scratch_of(const std::vector<Stage>& stages, const Tiling& tiling) {
  Scratch scratch;
  for (size_t position = 0; position + 1 < stages.size(); ++position) {
    const Stage& stage = stages[position];
    const Nest& nest = tiling.nests[position];
    double box = bytes_in(stage.dtype);
    for (size_t axis = 0; axis < stage.rank; ++axis) box *= real(nest.spans[axis].extent);
    const auto reads_it = [&](const Stage& later) { return later.reads_of(stage.result) > 0; };
    scratch.size += nest.overwrites ? 0 : box;
    scratch.traffic += box * real(1 + std::ranges::count_if(stages, reads_it));
  }
  return scratch;
}

/// The cycles for activations and results that outgrow the cores' own caches.
double far_traffic(const Kernel& kernel, const std::vector<Stage>& stages, const Tiling& tiling,
                   const Machine& machine, double scratch) {
  const auto bytes_of_value = [&](ValueId value) {
    return real(kernel.graph[value].type.byte_count());
  };
  double bytes = bytes_of_value(kernel.result());
  for (const ValueId input : kernel.graph.inputs()) {
    bytes += kernel.is_weight(input) ? 0 : bytes_of_value(input);
  }
  const double far_share = std::max(1 - real(machine.threads * machine.l2) / 2 / bytes, 0.0);
  const auto streams = [](const Nest& nest) { return nest.schedule.stream; };
  if (far_share > 0 && std::ranges::any_of(tiling.nests, streams)) {
    double streamed = 0;
    double held = scratch;
    for (const Stream& stream : streams_of(kernel, stages, tiling)) {
      streamed += bytes_of_value(stream.value);
      held += 2 * real(stream.length) * bytes_in(kernel.graph[stream.value].type.dtype);
    }
    // Nothing fetches for a thread's first task.
    const double tasks = real(element_count(tiling.block_counts));
    const double hidden = 0.8 * std::max(1 - machine.threads / tasks, 0.0);
    if (held <= real(machine.l2) * 0.6) bytes -= streamed * hidden;
  }
  return bytes * far_share * far_cycles_per_byte;
}

}  // namespace

double epilogue_length(const Graph& graph, const Stage& stage) {
  double length = 0;
  for (const ValueId value : stage.epilogue) {
    const Node& node = graph[value];
    if (const auto* elementwise = node.as<Elementwise>()) {
      length +=
          saturated_rounding_at(graph, value)
              ? 0
              : length_of(elementwise->op, graph[node.operands.back()].type.dtype, node.type.dtype);
    } else {
      length += node.is<View>() ? 1 : node.is<Sort>() ? 40 : 6;
    }
  }
  return length;
}

double epilogue_trips(const Graph& graph, const Stage& stage) {
  if (!stage.scanned) return 1;
  const double length = real(stage.axes[*stage.scanned]);
  if (graph[stage.result].is<Sort>()) return length * real(1 + merge_passes(stage));
  return std::max(length, real(stage.others.back().shape[*stage.scanned]));
}

double bytes_of(const Read& read, const std::vector<Span>& spans) {
  double bytes = bytes_in(read.dtype);
  for (size_t dimension = 0; dimension < read.shape.size(); ++dimension) {
    int64_t reach = 1;
    int64_t points = 1;
    for (const auto& [axis, coefficient] : read.access[dimension].terms()) {
      reach += std::abs(coefficient) * (spans[axis].extent - 1);
      points *= spans[axis].extent;
    }
    bytes *= real(std::min<int64_t>({reach, points, read.shape[dimension]}));
  }
  return bytes;
}

int64_t registers_needed(const Stage& stage, const Nest& nest, const Machine& machine) {
  const StageSchedule& schedule = nest.schedule;
  const int64_t accumulators = int64_t{schedule.rows} * schedule.vectors;
  if (stage.terms.size() < 2) return accumulators + 2;
  if (stage.table) return accumulators + 4;
  if (slide_per_row(stage, nest, stage.terms[0]) > 0) return accumulators + schedule.unroll + 1;
  if (stage.has_nibbles && nest.terms_per_step > 1) {
    return accumulators + int64_t{2} * nibble_steps + 4;
  }
  if (stage.partials > 1) {
    return (accumulators + 2) * ceil_div(stage.partials, traits_of(machine.isa).lanes);
  }
  if (dot_cost(stage, nest, machine).per_row > 0) {
    // These sums move between registers, and the longer the loop, the more LLVM needs to spare.
    const int64_t spare = 2 + (schedule.unroll - 1) * accumulators / 4;
    return accumulators + 3 * int64_t{std::min(schedule.rows, schedule.vectors)} + spare;
  }
  return accumulators + std::min(schedule.rows, schedule.vectors) + 1;
}

double estimate_cycles(const Kernel& kernel, const std::vector<Stage>& stages, const Tiling& tiling,
                       const Machine& machine) {
  const double tasks = real(element_count(tiling.block_counts));
  const double threads = std::min<double>(machine.threads, tasks);
  const double cache = real(machine.l2) / 2;

  double task = task_cycles;
  const Scratch scratch = scratch_of(stages, tiling);
  double weights = 0;
  for (size_t position = 0; position < stages.size(); ++position) {
    const Stage& stage = stages[position];
    const Nest& nest = tiling.nests[position];
    const StageCost cost(kernel, stage, nest, machine);
    // On a processor, items only take turns, and each finds its tile anew.
    const double sharing = nest.local_terms > 0 ? 1.4 : nest.is_shared() ? 1.2 : 1;
    task += cost.arithmetic() * sharing + cost.traffic_within_task();
    for (const Read& read : stage.terms) {
      if (!kernel.graph[read.value].is<Input>()) continue;
      // What fits in the cache whole is fetched once per thread, not once per task.
      const double whole = real(element_count(read.shape)) * bytes_in(read.dtype);
      double own = bytes_of(read, nest.spans);
      if (!read.packable && !read.shape.empty()) {
        own *= scatter_factor(reach_of(read.access.back(), nest.spans).extent, read.shape.back());
      }
      task += (whole <= cache ? std::min(own, whole * threads / tasks) : own) * l3_cycles_per_byte;
      if (kernel.is_weight(read.value)) {
        weights += whole / tasks;
        task += whole / tasks * cold_weight_cycles_per_byte *
                (cost.exposed_share() + cost.idle_share(read));
      }
    }
  }
  task += scratch.traffic * (scratch.size > cache ? l3_cycles_per_byte : l2_cycles_per_byte);
  const double scatter =
      tiling.block.empty() ? 1 : scatter_factor(tiling.block.back(), kernel.shape().back());
  task += real(element_count(tiling.block)) * bytes_in(stages.back().dtype) * l3_cycles_per_byte *
          scatter;

  task += far_traffic(kernel, stages, tiling, machine, scratch.size) / tasks;
  task = std::max(task, weights * memory_cycles_per_byte);

  // Blocks at the edges are smaller. Threads steal, so they end at most one task apart.
  const double whole_tasks =
      real(element_count(kernel.shape())) / real(element_count(tiling.block));
  const double work = task * (0.8 * whole_tasks + 0.2 * tasks);
  if (threads == 1) return work;
  const bool divides_evenly = whole_tasks == tasks && std::fmod(tasks, threads) == 0;
  return std::max(task, work / threads + task * (divides_evenly ? 0.1 : 0.4)) + wake_cycles;
}

}  // namespace veritune
