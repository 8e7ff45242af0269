#include "runtime/format/relocation.h"

#include <algorithm>

#include "support/log.h"
#include "support/text.h"

namespace veritune {

Accelerator accelerator_for(const Accelerator& own, const std::vector<Accelerator>& devices,
                            std::string_view name, bool strict) {
  if (name != default_device) return pick_accelerator(own.api, devices, name);
  const auto found = std::ranges::find(devices, own.name, &Accelerator::name);
  if (found != devices.end()) return *found;
  Accelerator other = pick_accelerator(own.api, devices, default_device);
  const std::string absence =
      fmt::format("the artifact is for {}, which is not here", quote(own.name));
  if (strict) throw DeviceError("{}; in strict mode, name the device to use instead", absence);
  warn(fmt::format("{}; using {} instead", absence, quote(other.name)));
  return other;
}

void report_fallbacks(const Artifact& artifact, bool strict) {
  for (const auto& fallback : artifact.model().fallbacks) {
    const std::string failure =
        fmt::format("{} failed its check ({})", fallback->kernel, fallback->reason);
    if (strict) throw CheckError("{}, and strict mode allows no fallback", failure);
    warn(fmt::format("{}; using {} instead", failure, fallback->replacement));
  }
}

}  // namespace veritune
