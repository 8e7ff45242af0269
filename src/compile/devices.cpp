#include "compile/devices.h"

#include "compile/peak.h"
#include "compile/stations.h"
#include "support/log.h"
#include "support/text.h"

namespace veritune {
namespace {

double measure_peak(Station& station) {
  return PeakMeter(station.agent.machine()).measure(station.checker);
}

std::vector<DeviceSurvey> survey(Station& station) {
  Agent& agent = station.agent;
  std::vector<DeviceSurvey> surveys{{"cpu", agent.machine(), measure_peak(station), true}};
  const std::vector<Accelerator> devices = agent.list_accelerators();
  for (const Accelerator& device : devices) {
    DeviceSurvey& survey = surveys.emplace_back(
        DeviceSurvey{"opencl", agent.machine(), 0,
                     pick_accelerator(devices, default_device).name == device.name});
    survey.machine.accelerator = device;
    try {
      agent.use(device);
      survey.peak = measure_peak(station);
    } catch (const DeviceError& error) {
      warn(fmt::format("cannot measure {}: {}", quote(device.name), error.what()));
    }
  }
  return surveys;
}

}  // namespace

std::vector<DeviceSurvey> survey_devices(const CompileOptions& options) {
  return Stations(options.for_processor()).use([](Station& it) { return survey(it); });
}

std::vector<Accelerator> list_accelerators(const CompileOptions& options) {
  return Stations(options.for_processor()).use([](Station& it) {
    return it.agent.list_accelerators();
  });
}

double measure_peak(const CompileOptions& options) {
  return Stations(options).use([](Station& it) { return measure_peak(it); });
}

Roofs measure_roofs(const CompileOptions& options) {
  return Stations(options).use([](Station& station) -> Roofs {
    const Machine& machine = station.agent.machine();
    return {machine.accelerator ? machine.accelerator->name : machine.name, measure_peak(station),
            measure_bandwidth(station.checker, machine, Roofs::cache_bytes),
            measure_bandwidth(station.checker, machine, Roofs::memory_bytes)};
  });
}

}  // namespace veritune
