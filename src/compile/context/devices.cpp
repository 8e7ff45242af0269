#include "compile/context/devices.h"

#include "compile/context/device_pool.h"
#include "compile/context/peak.h"
#include "support/log.h"
#include "support/text.h"

namespace veritune {
namespace {

double measure_peak(DeviceWorker& worker) {
  return PeakMeter(worker.agent.machine()).measure(worker.checker);
}

Peaks measure_peaks(DeviceWorker& worker) {
  return {measure_peak(worker), measure_byte_peak(worker.checker, worker.agent.machine())};
}

std::vector<Accelerator> working_accelerators(Agent& agent, Api api) {
  try {
    return agent.list_accelerators(api);
  } catch (const Unreachable&) {
    throw;
  } catch (const DeviceError& error) {
    warn(fmt::format("cannot list the {} devices: {}", title_of(api), error.what()));
    return {};
  }
}

std::vector<DeviceSurvey> survey(DeviceWorker& worker) {
  Agent& agent = worker.agent;
  std::vector<DeviceSurvey> surveys{{"cpu", agent.machine(), measure_peak(worker), true}};
  for (const Api api : all_apis) {
    const std::vector<Accelerator> devices = working_accelerators(agent, api);
    for (const Accelerator& device : devices) {
      const bool is_default = pick_accelerator(api, devices, default_device).name == device.name;
      surveys.push_back({std::string(name_of(api)), agent.machine(), 0, is_default});
      surveys.back().machine.accelerator = device;
    }
  }
  for (DeviceSurvey& survey : surveys) {
    const std::optional<Accelerator>& device = survey.machine.accelerator;
    if (!device) continue;
    try {
      agent.use(*device);
      survey.peak = measure_peak(worker);
    } catch (const DeviceError& error) {
      warn(fmt::format("cannot measure {}: {}", quote(device->name), error.what()));
    }
  }
  return surveys;
}

}  // namespace

std::vector<DeviceSurvey> survey_devices(const CompileOptions& options) {
  return DevicePool(options.for_processor()).use([](DeviceWorker& it) { return survey(it); });
}

std::vector<Accelerator> list_accelerators(Api api, const CompileOptions& options) {
  return DevicePool(options.for_processor()).use([&](DeviceWorker& it) {
    return it.agent.list_accelerators(api);
  });
}

double Peaks::of(const Kernel& kernel) const {
  if (multiplies_bytes(kernel.graph)) return bytes;
  return has_narrow_factors(kernel) ? 0 : floats;
}

Peaks measure_peaks(const CompileOptions& options) {
  return DevicePool(options).use([](DeviceWorker& it) { return measure_peaks(it); });
}

Roofs measure_roofs(const CompileOptions& options) {
  return DevicePool(options).use([](DeviceWorker& worker) -> Roofs {
    const Machine& machine = worker.agent.machine();
    return {machine.accelerator ? machine.accelerator->name : machine.name, measure_peaks(worker),
            measure_bandwidth(worker.checker, machine, Roofs::cache_bytes),
            measure_bandwidth(worker.checker, machine, Roofs::memory_bytes)};
  });
}

}  // namespace veritune
