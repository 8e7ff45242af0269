#include "compile/relocation.h"

#include <algorithm>

#include "support/log.h"
#include "support/text.h"

namespace veritune {

CompileOptions options_for(const format::ModelT& model, CompileOptions options,
                           const std::function<std::vector<Accelerator>()>& list_devices) {
  options.target = format::target_of(model);
  if (model.is_stand_in) options.device = default_device;
  require_valid(options);
  if (model.accelerator.empty() || options.device != default_device) return options;

  const std::vector<Accelerator> devices = list_devices();
  const bool is_here = std::ranges::count(devices, model.accelerator, &Accelerator::name) > 0;
  options.device = is_here ? model.accelerator : pick_accelerator(devices, default_device).name;
  if (is_here) return options;
  const std::string absence =
      fmt::format("the artifact is for {}, which is not here", quote(model.accelerator));
  if (options.strict) {
    throw DeviceError("{}; in strict mode, name the device to use instead", absence);
  }
  warn(fmt::format("{}; using {} instead", absence, quote(options.device)));
  return options;
}

bool was_checked_on(const format::ModelT& model, const Accelerator& device) {
  return model.accelerator == device.name && model.driver == device.driver;
}

std::shared_ptr<const Artifact> labelled_for(const std::shared_ptr<const Artifact>& artifact,
                                             const Accelerator& device) {
  if (was_checked_on(artifact->model(), device)) return artifact;
  format::ModelT model = artifact->model();
  model.accelerator = device.name;
  model.driver = device.driver;
  return std::make_shared<const Artifact>(model, artifact->weights());
}

}  // namespace veritune
