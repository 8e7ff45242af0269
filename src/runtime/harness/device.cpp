#include "runtime/harness/device.h"

namespace veritune::rig {

Stand::Stand(const Machine& machine) {
  if (const auto& device = machine.accelerator) {
    driver_.emplace(*device);
  } else {
    processor_.emplace(machine);
  }
}

Rig Stand::set_up(format::ProbesT probes) {
  return {std::move(probes), driver_ ? &driver_->queue() : nullptr, Crew(pool())};
}

Launcher Stand::load(const format::CodeT& code) {
  if (driver_ && format::is_offloaded(code)) return driver_->load(code);
  if (processor_ && !format::is_offloaded(code)) return processor_->load(code);
  throw DeviceError("a trial has code for another device");
}

format::Fault fault_of(const std::exception& error) {
  using format::Fault;
  if (const auto* faulty = dynamic_cast<const Faulty*>(&error)) return faulty->fault;
  if (dynamic_cast<const gpu::BuildFailure*>(&error) != nullptr) return Fault::build_failed;
  if (dynamic_cast<const gpu::OverLimit*>(&error) != nullptr) return Fault::over_limit;
  const auto* failure = dynamic_cast<const gpu::Failure*>(&error);
  return failure != nullptr && !failure->is_exhaustion() ? Fault::launch_failed : Fault::error;
}

}  // namespace veritune::rig
