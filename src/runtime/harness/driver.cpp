#include "runtime/harness/driver.h"

#include <array>

#include "runtime/drivers.h"
#include "runtime/format/numbers.h"
#include "runtime/harness/timing.h"
#include "support/clock.h"
#include "support/statistics.h"

namespace veritune::harness {

Driver::Driver(const Accelerator& device) : queue_(open_queue(device, gpu::Profiling::on)) {
  const gpu::Buffer buffer = queue_->allocate(1);
  std::vector<double> trips;
  for (int trip = 0; trip < 9; ++trip) {
    const Stopwatch stopwatch;
    queue_->write({buffer.get(), 0}, std::array{std::byte{0}});
    trips.push_back(stopwatch.seconds());
  }
  round_trip_ = median(trips);
}

Launcher Driver::load(const format::CodeT& code, const Shape& lengths) {
  constexpr size_t most_programs = 256;
  if (programs_.size() == most_programs) programs_.clear();
  if (!programs_.contains(code.source)) programs_.emplace(code.source, queue_->build(code));

  const int64_t tasks = format::Numbers(code.formulas, lengths)(code.tasks);
  gpu::Buffer parameters;
  if (!code.covering.empty()) {
    const std::vector<int32_t> values = format::parameters_of(code, lengths);
    parameters = queue_->allocate(values.size() * sizeof(int32_t));
    queue_->write({parameters.get(), 0}, std::as_bytes(std::span(values)));
  }
  return
      [this, &code, tasks, parameters, program = programs_.at(code.source)](const Launch& launch) {
        std::vector<gpu::Location> operands;
        for (const Mirrored* argument : launch.arguments) operands.push_back(argument->location());
        operands.push_back(launch.result.location(launch.shift));
        if (parameters) operands.push_back({parameters.get(), 0});
        const gpu::Recording dispatch =
            queue_->record({{program, tasks, code.items, operands, parameters != nullptr}});
        const Stopwatch stopwatch;
        dispatch();
        const double profiled = queue_->finish();
        const double seconds = believed_seconds(profiled, stopwatch.seconds(), round_trip_);
        std::array<int32_t, 1> has_trapped{};
        if (parameters) {
          queue_->read(operands.back(), std::as_writable_bytes(std::span(has_trapped)));
        }
        if (has_trapped[0] != 0) throw format::Trapped();
        return seconds;
      };
}

}  // namespace veritune::harness
