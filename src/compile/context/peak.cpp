#include "compile/context/peak.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <mutex>
#include <utility>

#include "compile/plan/generate.h"
#include "graph/builder.h"
#include "schedule/cost/gpu_cost.h"
#include "schedule/space/space.h"
#include "support/arithmetic.h"
#include "support/log.h"

namespace veritune {
namespace {

Kernel product_of(const Shape& left, const Shape& right, const Shape& shape,
                  Contraction contraction, DType sums = DType::float32) {
  const bool has_bytes = sums == DType::int32;
  Builder builder;
  const Value product =
      builder.add(std::move(contraction),
                  {builder.input("left", {has_bytes ? DType::uint8 : sums, left}),
                   builder.input("right", {has_bytes ? DType::int8 : sums, right})},
                  {sums, shape});
  builder.graph.add_output("result", product.id);
  return {builder.graph, {false, true}, shape};
}

/// Many times the same matrix product, whose weights stay in the first cache.
Kernel repeated_product(int64_t times, int64_t rows, int64_t terms, int64_t columns, DType sums) {
  const Access at = identity_access(4);
  return product_of({rows, terms}, {terms, columns}, {times, rows, columns},
                    {{terms}, {at[1], at[3]}, {at[3], at[2]}}, sums);
}

Candidate cpu_peak_kernel(const Machine& machine, const StageSchedule& tile, int64_t terms,
                          int64_t tasks) {
  const int64_t rows = int64_t{32} * tile.rows;
  const int64_t columns = int64_t{tile.lanes} * tile.vectors;
  const Kernel kernel = repeated_product(tasks, rows, terms, columns, DType::float32);
  // Native code is timed on one core, which nothing can keep waiting for another.
  const Schedule schedule{{machine.accelerator ? 1 : tasks, rows, columns}, {tile}};
  return {make_counting_probe(kernel), generate(kernel, lower(kernel, schedule), machine)};
}

/// Each row keeps one factor in a register, and all the items share the other.
Candidate gpu_peak_kernel(const Machine& machine, const StageSchedule& tile, int64_t terms,
                          int64_t tasks) {
  const int64_t items = std::min<int64_t>(largest_group(machine), 64);
  const int64_t rows = items * tile.rows;
  const Access at = identity_access(4);
  const Kernel kernel = product_of({tasks, rows}, {terms, tile.lanes}, {tasks, rows, tile.lanes},
                                   {{terms}, {at[0], at[1]}, {at[3], at[2]}});
  const Schedule schedule{{1, rows, tile.lanes}, {tile}, static_cast<int>(items)};
  return {make_counting_probe(kernel), generate(kernel, lower(kernel, schedule), machine)};
}

/// The variants alternate between two tiles, since devices differ in registers, and all differ in
/// their text.
Candidate device_peak_kernel(const Machine& machine, const Accelerator& device, int variant,
                             int64_t tasks) {
  const bool is_tall = variant % 2 == 0;
  if (device.family == Family::cpu) {
    const auto lanes = static_cast<int>(std::bit_floor<uint64_t>(device.lanes));
    return cpu_peak_kernel(machine, {lanes, 2, is_tall ? 6 : 5, 4}, 256 + 4 * variant, tasks);
  }
  return gpu_peak_kernel(machine, {4, 1, is_tall ? 8 : 4, 4},
                         (device.is_gpu ? 2048 : 128) + 4 * variant, tasks);
}

/// The least of a kernel's times. Infinite if it comes out wrong.
double least_seconds(Checker& checker, const Machine& machine, const Kernel& kernel,
                     const Schedule& schedule, int launches) {
  const Code code = generate(kernel, lower(kernel, schedule), machine);
  const Race race =
      checker.run({{make_counting_probe(kernel), code}}, launches, format::Purpose::check);
  return race.verdict.passed() ? std::ranges::min(race.seconds[0]) : INFINITY;
}

}  // namespace

double measure_byte_peak(Checker& checker, const Machine& machine) {
  if (machine.accelerator) return 0;
  const Kernel kernel =
      repeated_product(16, 168, 768, int64_t{2} * traits_of(machine.isa).lanes, DType::int32);
  // The best tile depends on the dot instruction. As for floats, there is one task.
  const Schedule schedule{kernel.shape(), Space(kernel, machine).best_guess().stages};
  return machine.threads * operation_count(kernel) /
         least_seconds(checker, machine, kernel, schedule, 96);
}

double measure_bandwidth(Checker& checker, const Machine& machine, int64_t bytes) {
  constexpr int64_t rows = 4;
  const int64_t most = machine.accelerator ? machine.accelerator->largest_tensor() : max_elements;
  const int64_t columns =
      std::max<int64_t>(std::min(bytes / 4, most) / (rows + 1) / 1024, 1) * 1024;
  Builder builder;
  const Value sums =
      reduce(ScalarOp::add, builder.input("terms", {DType::float32, {rows, columns}}), {0});
  builder.graph.add_output("result", sums.id);
  const Kernel kernel{builder.graph, {false}, sums.shape()};
  return real(4 * (rows + 1) * columns) /
         least_seconds(checker, machine, kernel, Space(kernel, machine).best_guess(), 12);
}

KernelVerdict PeakMeter::add_peak_kernel(Checker& checker, const Accelerator& device, int variant) {
  // It grows until the launch itself is a small part of its time.
  constexpr double long_enough = 2e-3;
  const int64_t most_elements = std::min<int64_t>(device.largest_tensor(), 1 << 24);
  for (int64_t tasks = 2 * device.units;; tasks *= 4) {
    const Candidate candidate = device_peak_kernel(machine_, device, variant, tasks);
    const format::ProbesT& buffers = candidate.probes->contents;
    if (std::max(buffers.run, std::ranges::max(buffers.sizes)) > most_elements) {
      return KernelVerdict::rejected(rejection::over_limit, "no peak kernel fits in its memory");
    }
    const Race race = checker.run({candidate}, 3, format::Purpose::check);
    if (!race.verdict.passed()) return race.verdict;
    const double seconds = std::ranges::min(race.seconds[0]);
    if (seconds > long_enough || 4 * buffers.run > most_elements) {
      peak_kernels_.emplace_back(candidate,
                                 static_cast<int>(std::clamp(0.15 / seconds, 1.0, 48.0)));
      return {};
    }
  }
}

void PeakMeter::find_peak_kernels(Checker& checker) {
  if (!machine_.accelerator) {
    const IsaTraits& isa = traits_of(machine_.isa);
    peak_kernels_.emplace_back(
        cpu_peak_kernel(machine_, {isa.lanes, isa.registers / 8, 6, 2}, 192, 16), 96);
    return;
  }
  // A driver that miscompiles other kernels may well miscompile these.
  constexpr int variants = 8;
  for (int variant = 0; variant < variants && peak_kernels_.size() < 2; ++variant) {
    last_verdict_ = add_peak_kernel(checker, *machine_.accelerator, variant);
    if (last_verdict_.outcome == rejection::over_limit) {
      machine_.accelerator->largest_group =
          std::max<int64_t>(std::min<int64_t>(largest_group(machine_), 64) / 2, 1);
    }
  }
}

double PeakMeter::operator()(Checker& checker) {
  const Accelerator device = machine_.accelerator.value_or(Accelerator());
  const std::string key = fmt::format("{} {} {} {} {}", place_, name_of(device.api), device.name,
                                      device.driver, machine_.threads);
  static std::mutex mutex;
  static std::map<std::string, double> known;
  if (const std::scoped_lock lock(mutex); !std::exchange(was_asked_, true) && known[key] > 0) {
    return known[key];
  }
  const double peak = measure(checker);
  const std::scoped_lock lock(mutex);
  return known[key] = peak;
}

double PeakMeter::measure(Checker& checker) {
  if (peak_kernels_.empty()) find_peak_kernels(checker);
  double peak = 0;
  std::erase_if(peak_kernels_, [&](const auto& entry) {
    const Race race = checker.run({entry.first}, entry.second, format::Purpose::check);
    last_verdict_ = race.verdict;
    if (!race.verdict.passed()) return true;
    peak = std::max(peak, entry.first.probes->operations / std::ranges::min(race.seconds[0]));
    return false;
  });
  if (peak == 0) {
    warn(fmt::format(
        "cannot measure the device's peak ({}: {}), so no time will be rejected as too fast",
        last_verdict_.outcome, last_verdict_.detail));
  }
  return machine_.accelerator ? peak : peak * machine_.threads;
}

}  // namespace veritune
