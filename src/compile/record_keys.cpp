#include "compile/record_keys.h"

#include "support/hash.h"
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

std::string verdict_key(const Kernel& kernel, const format::CodeT& code) {
  return Digest().add(digest_of(kernel)).add(format::bytes_of(format::encode(code))).hex();
}

}  // namespace veritune
