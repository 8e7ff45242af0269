#include "device/pool.h"

#include <toml++/toml.h>

#include <algorithm>

#include "support/os/files.h"
#include "support/os/this_process.h"
#include "support/text.h"

namespace veritune {
namespace {

toml::table parse_toml(std::string_view text) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw InputError("line {}: {}", error.source().begin.line, error.description());
  }
}

[[noreturn]] void bad_entry(const toml::node& node, const std::string& problem) {
  throw InputError("line {}: {}", node.source().begin.line, problem);
}

Address member_of(const Address& pool, const toml::node& entry) {
  const std::optional<std::string> text = entry.value<std::string>();
  if (!text) bad_entry(entry, "a device must be a string");
  Address member;
  try {
    member = parse_address(*text);
  } catch (const InputError& error) {
    bad_entry(entry, error.what());
  }
  if (member.transport == Transport::pool) bad_entry(entry, "a pool cannot hold another");
  if (member.is_local() && *text != default_device) {
    bad_entry(entry,
              quote(*text) + " is not \"local\", and starts with none of ssh://, adb:// and exec:");
  }
  return member.accelerator == default_device ? member.with(pool.accelerator) : member;
}

}  // namespace

std::vector<Route> parse_pool(std::string_view text, const Address& pool) {
  const toml::table pools = parse_toml(text);
  const toml::node* found = pools.get(pool.target);
  if (found == nullptr) {
    throw InputError("there is no pool {}; there are: {}", quote(pool.target),
                     pools.empty() ? "none" : join(pools, ", ", [](const auto& it) {
                       return quote(it.first.str());
                     }));
  }
  if (!found->is_table()) bad_entry(*found, "a pool must be a table, such as [phones]");
  const toml::table& settings = *found->as_table();
  for (const auto& [key, value] : settings) {
    if (key != "devices" && key != "ray") {
      bad_entry(value,
                fmt::format("a pool has \"devices\" and \"ray\", but no {}", quote(key.str())));
    }
  }
  const std::string cluster = settings["ray"].value_or("");
  if (settings.contains("ray") && cluster.empty()) {
    bad_entry(*settings.get("ray"), R"("ray" must be a cluster's address, or "auto")");
  }
  const toml::array* devices = settings["devices"].as_array();
  if (devices == nullptr || devices->empty()) {
    bad_entry(*found, "a pool needs a list of \"devices\"");
  }
  std::vector<Route> routes;
  for (const toml::node& entry : *devices) {
    const Address member = member_of(pool, entry);
    const auto is_same = [&](const Route& it) {
      return to_string(it.address) == to_string(member);
    };
    if (std::ranges::any_of(routes, is_same)) {
      bad_entry(entry, quote(to_string(member)) + " is listed twice");
    }
    routes.push_back({member, true, cluster});
  }
  return routes;
}

std::vector<Route> routes_to(const Address& address) {
  if (address.transport != Transport::pool) return {{address, !address.is_local()}};
  std::filesystem::path file = environment_variable("VERITUNE_POOLS");
  if (file.empty()) file = user_folder("XDG_CONFIG_HOME", ".config") / "pools.toml";
  const Pages content = read_file(file);
  try {
    return parse_pool(as_text(content.bytes()), address);
  } catch (const InputError& error) {
    throw InputError("{}: {}", quote(file.string()), error.what());
  }
}

}  // namespace veritune
