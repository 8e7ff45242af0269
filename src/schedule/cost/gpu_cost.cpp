#include "schedule/cost/gpu_cost.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "schedule/cost/cpu_cost.h"
#include "support/arithmetic.h"

namespace veritune {
namespace {

constexpr double item_tile_cycles = 40;
constexpr double loop_cycles = 3;

const Accelerator& accelerator_of(const Machine& machine) {
  if (!machine.accelerator) throw InternalError("the model for GPUs was asked about a CPU");
  return *machine.accelerator;
}

/// The cycles that one wave spends on one tile.
class TileCost {
 public:
  TileCost(const Stage& stage, const Nest& nest, const GpuTraits& traits)
      : stage_(stage),
        nest_(nest),
        tile_(nest.schedule),
        traits_(traits),
        tile_axes_(tile_axes_of(stage, nest)) {}

  double total(const Kernel& kernel, int64_t group) const {
    const double operations = epilogue_length(kernel.graph, stage_);
    const double results = real(tile_.rows * (tile_.along_terms ? 1 : nest_.width()));
    double cycles = results * (operations + traits_.global_load / 2);
    for (const Read& read : stage_.others) cycles += global_loads(read, false);
    return item_tile_cycles + cycles * epilogue_trips(kernel.graph, stage_) +
           (stage_.reduction ? reduction(group) : 0);
  }

 private:
  /// Loads of up to four floats, for one step of the reduction.
  double loads(const Read& read, bool is_contiguous) const {
    const bool by_row = uses(read.access, nest_.row_axis) || uses(read.access, nest_.merged_axis);
    const int64_t pieces = is_contiguous ? ceil_div(tile_.lanes, 4) : tile_.lanes;
    return real((by_row ? tile_.rows : 1) *
                (uses(read.access, nest_.vector_axis) ? tile_.vectors * pieces : 1));
  }

  double global_loads(const Read& read, bool packed) const {
    const Affine position = flatten(read.access, dense_strides(read.shape));
    double cost = traits_.global_load + (read.padded ? 1 : 0);
    // A wave pays for each line that its items touch.
    const auto moving = std::find_if(tile_axes_.rbegin(), tile_axes_.rend(),
                                     [](const TileAxis& tile_axis) { return tile_axis.count > 1; });
    if (moving != tile_axes_.rend() && moving->is_used_by(read)) {
      const bool is_dense = packed && moving->axis == nest_.vector_axis;
      const int64_t gap =
          (is_dense ? 1 : std::abs(position.coefficient(moving->axis))) * moving->step;
      cost *= std::clamp(real(gap) / 8, 1.0, 4.0);
    }
    return cost * loads(read, packed || position.coefficient(nest_.vector_axis) == 1);
  }

  double reduction(int64_t group) const {
    double step = real(tile_.rows * nest_.width()) + loop_cycles / tile_.unroll;
    for (size_t term = 0; term < stage_.terms.size(); ++term) {
      const Read& read = stage_.terms[term];
      if (nest_.local_terms == 0) {
        step += global_loads(read, nest_.packed[term]);
        continue;
      }
      const double copied = real(element_count(local_layout(stage_, nest_, read).extents));
      // A second copy halves the barriers, and hides the wait for memory behind the products.
      const double waits = nest_.double_buffered ? 0.5 : 1;
      const double per_chunk = std::ceil(copied / 4 / real(group)) *
                               (waits * traits_.global_load + traits_.local_load + 10);
      step += loads(read, true) * traits_.local_load +
              (per_chunk + waits * traits_.barrier) / nest_.local_terms;
    }
    const int64_t inner = stage_.axes[stage_.reduced.back()];
    double steps = real(tile_.along_terms ? ceil_div(inner, nest_.width())
                                          : round_up(inner, std::max(nest_.local_terms, 1)));
    for (size_t level = 0; level + 1 < stage_.reduced.size(); ++level) {
      steps *= real(stage_.axes[stage_.reduced[level]]);
    }
    return steps * step;
  }

  const Stage& stage_;
  const Nest& nest_;
  const StageSchedule& tile_;
  const GpuTraits& traits_;
  std::vector<TileAxis> tile_axes_;
};

}  // namespace

const GpuTraits& traits_of(Family family) {
  // In the order of Family. A CPU has a model of its own, and takes only its largest group from
  // here.
  static constexpr std::array<GpuTraits, 4> all{{
      {1, 256, 256, 1, 1, 1, 0, 0},
      // Mali has few registers, and backs local memory with the same cache as the rest.
      {16, 32, 64, 16, 4, 0, 0, 1.0 / 8},
      // Adreno has wide waves and real local memory, but its barriers are dear.
      {64, 48, 256, 4, 6, 4, 300, 1.0 / 4},
      {32, 96, 256, 8, 10, 2, 20, 1.0 / 8},
  }};
  return all.at(static_cast<size_t>(family));
}

int64_t largest_group(const Machine& machine) {
  const std::optional<Accelerator>& device = machine.accelerator;
  return device ? std::min(device->largest_group, traits_of(device->family).largest_group) : 1;
}

bool fits_in_gpu_registers(const Stage& stage, const Nest& nest, const Machine& machine) {
  const int64_t rows = nest.schedule.rows;
  const int64_t alive = rows * nest.width() + (stage.terms.empty() ? 0 : rows + nest.width()) +
                        (nest.double_buffered ? local_share(stage, nest) : 0);
  return alive * stage.words <= traits_of(accelerator_of(machine).family).registers;
}

double estimate_gpu_cycles(const Kernel& kernel, const std::vector<Stage>& stages,
                           const Tiling& tiling, const Machine& machine) {
  const Accelerator& device = accelerator_of(machine);
  const GpuTraits& traits = traits_of(device.family);
  double alone = 0;     // the cycles of a task's longest wave
  double together = 0;  // and of all its waves
  double bytes = 0;
  for (size_t position = 0; position < stages.size(); ++position) {
    const Stage& stage = stages[position];
    const Nest& nest = tiling.nests[position];
    const int64_t tiles = tile_count(stage, nest);
    const double cycles = real(ceil_div(tiles, tiling.group)) *
                              TileCost(stage, nest, traits).total(kernel, tiling.group) +
                          (position > 0 ? traits.barrier : 0);
    alone += cycles;
    together += cycles * real(ceil_div(std::min<int64_t>(tiles, tiling.group), traits.wave));
    for (const Read& read : stage.terms) {
      if (kernel.graph[read.value].is<Input>()) bytes += bytes_of(read, nest.spans);
    }
  }
  const int64_t tasks = ceil_div(element_count(tiling.block_counts), device.units);
  const int64_t local_bytes = scratch_needed(stages, tiling) * int64_t{sizeof(float)};
  const int64_t fitting =
      local_bytes == 0 ? 16 : std::clamp<int64_t>(2 * device.local_memory / local_bytes, 1, 16);
  const double in_flight = real(std::min(tasks, fitting)) * together / alone;
  const double stalls = std::sqrt(std::max(1.0, traits.waves_wanted / in_flight));
  return real(tasks) * (together * stalls + bytes * traits.cycles_per_byte);
}

}  // namespace veritune
