#include "compile/devices.h"

#include "compile/options.h"
#include "compile/peak.h"
#include "support/log.h"
#include "support/text.h"

namespace veritune {
namespace {

double measure_peak(Agent& agent) {
  Checker checker(agent, nullptr, CompileOptions().time_limit);
  return PeakMeter(agent.machine()).measure(checker);
}

void use_device(Agent& agent, const CompileOptions& options) {
  if (options.target == "cpu") return;
  agent.use(pick_accelerator(agent.list_accelerators(), options.device));
}

}  // namespace

double measure_peak(const CompileOptions& options) {
  Agent agent(options.threads);
  use_device(agent, options);
  return measure_peak(agent);
}

std::vector<DeviceSurvey> survey_devices(int threads) {
  Agent agent(threads);
  std::vector<DeviceSurvey> surveys{{"cpu", agent.machine(), measure_peak(agent), true}};
  const std::vector<Accelerator> devices = agent.list_accelerators();
  for (const Accelerator& device : devices) {
    DeviceSurvey& survey = surveys.emplace_back(
        DeviceSurvey{"opencl", agent.machine(), 0,
                     pick_accelerator(devices, default_device).name == device.name});
    survey.machine.accelerator = device;
    try {
      agent.use(device);
      survey.peak = measure_peak(agent);
    } catch (const DeviceError& error) {
      warn(fmt::format("cannot measure {}: {}", quote(device.name), error.what()));
    }
  }
  return surveys;
}

Roofs measure_roofs(const CompileOptions& options) {
  Agent agent(options.threads);
  use_device(agent, options);
  const Machine& machine = agent.machine();
  Checker checker(agent, nullptr, options.time_limit);
  return {machine.accelerator ? machine.accelerator->name : machine.name, measure_peak(agent),
          measure_bandwidth(checker, machine, Roofs::cache_bytes),
          measure_bandwidth(checker, machine, Roofs::memory_bytes)};
}

}  // namespace veritune
