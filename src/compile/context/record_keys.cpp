#include "compile/context/record_keys.h"

#include "check/kernel/stored_probes.h"
#include "support/hash.h"
#include "support/os/files.h"
#include "support/version.h"

namespace veritune {

RecordScope scope_of(const Machine& machine) {
  if (const auto& device = machine.accelerator) {
    return {fmt::format("{} ({} driver {})", device->name, title_of(device->api), device->driver),
            device->units, std::string(version)};
  }
  return {fmt::format("{} ({})", machine.name, traits_of(machine.isa).name), machine.threads,
          std::string(version)};
}

std::string verdict_key(const Kernel& kernel, format::CodeT code) {
  code.scratch /= 4;  // as in the keys that stores of version 1 hold
  return Digest().add(digest_of(kernel)).add(format::bytes_of(format::encode(code))).hex();
}

std::shared_ptr<format::ProbesT> probes_for_artifact(Records& records, const Kernel& kernel,
                                                     std::optional<Api> api,
                                                     std::shared_ptr<const ProbeSet> set) {
  const std::string key = digest_of(kernel) + (api ? fmt::format(" {}", name_of(*api)) : "");
  if (const std::optional<std::string> known = records.cached(cached_probes, key)) {
    if (auto decoded = format::decode<format::ProbesT>(as_bytes(*known))) return decoded;
  }
  if (!set) {
    set = make_probes(kernel, api ? least_accuracy(*api) : Accuracy(),
                      most_effort_on(api.has_value()));
  }
  std::shared_ptr<format::ProbesT> stored = probes_to_store(*set);
  records.cache(cached_probes, key, format::bytes_of(format::encode(*stored)));
  return stored;
}

}  // namespace veritune
