#include "runtime/harness/processor.h"

#include <algorithm>

#include "runtime/cpu/loaded_kernel.h"
#include "support/clock.h"

namespace veritune::harness {

using format::Purpose;
using probe::Poison;

void Processor::prepare(const Launch& launch, const std::vector<Guarded>& scratch) {
  const auto poison_scratch = [&](int64_t own, int /*thread*/) {
    probe::poison(scratch[own].inside(), sizeof(float), Poison::readable);
  };
  if (launch.purpose == Purpose::check) return pool_.run(pool_.threads(), poison_scratch);
  for (size_t position = 0; position < launch.arguments.size(); ++position) {
    if (launch.weights.at(position) && launch.purpose == Purpose::time_cold) {
      Caches::flush(launch.arguments[position]->inside());
    }
  }
  caches_.displace();
  pool_.run(pool_.threads(), poison_scratch);
  if (!launch.arguments.empty() && !launch.weights[0]) caches_.warm(launch.arguments[0]->inside());
}

Launcher Processor::load(const format::CodeT& code, const Shape& lengths) {
  const LoadedKernel kernel(code);
  const auto scratch = std::make_shared<std::vector<Guarded>>();
  std::vector<void*> starts;
  for (int thread = 0; thread < pool_.threads(); ++thread) {
    starts.push_back(scratch
                         ->emplace_back(kernel.scratch_size(lengths) / sizeof(float), sizeof(float),
                                        Poison::scratch_guard)
                         .inside()
                         .data());
  }
  return [this, kernel, lengths, scratch, starts](const Launch& launch) {
    std::vector<void*> buffers;
    for (const Mirrored* argument : launch.arguments) buffers.push_back(argument->inside().data());
    buffers.push_back(launch.result.inside().data() + launch.shift * launch.result.width());
    prepare(launch, *scratch);

    const Stopwatch stopwatch;
    if (launch.purpose == Purpose::check && launch.is_first) {
      // In the usual order, a task that spills into the next one's block is overwritten by it.
      kernel.launch_backwards(buffers.data(), starts[0], lengths);
    } else {
      kernel.launch(pool_, buffers.data(), starts, lengths);
    }
    const double seconds = stopwatch.seconds();
    if (!std::ranges::all_of(*scratch, &Guarded::guards_are_intact)) {
      throw KernelFault(format::Fault::stray_write, "it wrote outside its scratch");
    }
    return seconds;
  };
}

}  // namespace veritune::harness
