#include "device/address.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <span>

#include "support/error.h"
#include "support/os/command.h"
#include "support/text.h"

namespace veritune {
namespace {

// In the order of the enumeration.
constexpr std::array<std::string_view, 5> schemes{"", "ssh://", "adb://", "exec:", "pool:"};

/// Nothing that ssh or adb could take for an option, or hand on to a shell.
bool is_plain_name(std::string_view name) {
  return !name.starts_with('-') && name.find("@-") == std::string::npos &&
         std::ranges::all_of(name, [](unsigned char letter) {
           return std::isalnum(letter) != 0 ||
                  std::string_view("._-@:[]").find(static_cast<char>(letter)) != std::string::npos;
         });
}

void require_well_formed(const Address& address, std::string_view text) {
  constexpr std::array forms{"", "ssh://[USER@]HOST[:PORT]", "adb://SERIAL", "exec:COMMAND",
                             "pool:KEY"};
  const bool is_name = address.transport == Transport::ssh || address.transport == Transport::adb;
  if (address.target.empty() || address.accelerator.empty() ||
      (is_name && !is_plain_name(address.target)) ||
      (address.transport == Transport::exec && split_words(address.target).empty())) {
    throw InputError("the device {} is not of the form {}[#ACCELERATOR]", quote(text),
                     forms[static_cast<size_t>(address.transport)]);
  }
}

}  // namespace

Address parse_address(std::string_view text) {
  for (size_t scheme = 1; scheme < schemes.size(); ++scheme) {
    if (!text.starts_with(schemes[scheme])) continue;
    const std::string_view rest = text.substr(schemes[scheme].size());
    const size_t mark = rest.find('#');
    Address address{static_cast<Transport>(scheme), std::string(rest.substr(0, mark))};
    if (mark != std::string::npos) address.accelerator = rest.substr(mark + 1);
    require_well_formed(address, text);
    return address;
  }
  const auto is_misspelt = [&](std::string_view it) { return text.starts_with(it); };
  if (text.find("://") != std::string::npos || is_misspelt("ssh:") || is_misspelt("adb:")) {
    throw InputError("the device {} starts with none of {}", quote(text),
                     join(std::span(schemes).subspan(1)));
  }
  return Address().with(text);
}

std::string to_string(const Address& address) {
  if (address.is_local()) return address.accelerator;
  return fmt::format("{}{}{}", schemes[static_cast<size_t>(address.transport)], address.target,
                     address.accelerator == default_device ? "" : "#" + address.accelerator);
}

}  // namespace veritune
