#include "runtime/harness/driver.h"

#include <array>

#include "runtime/drivers.h"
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

Launcher Driver::load(const format::CodeT& code) {
  constexpr size_t most_programs = 256;
  if (programs_.size() == most_programs) programs_.clear();
  if (!programs_.contains(code.source)) programs_.emplace(code.source, queue_->build(code));

  return [this, &code, program = programs_.at(code.source)](const Launch& launch) {
    std::vector<gpu::Location> operands;
    for (const Mirrored* argument : launch.arguments) operands.push_back(argument->location());
    operands.push_back(launch.result.location(launch.shift));
    const gpu::Recording dispatch = queue_->record({{program, code.tasks, code.items, operands}});
    const Stopwatch stopwatch;
    dispatch();
    const double profiled = queue_->finish();
    return believed_seconds(profiled, stopwatch.seconds(), round_trip_);
  };
}

}  // namespace veritune::harness
