#pragma once

#include <string_view>
#include <vector>

#include "device/route.h"

namespace veritune {

/// The devices that an address stands for: those of a pool, or else itself. Pools are in the file
/// $VERITUNE_POOLS, by default veritune/pools.toml in the user's folder for settings. Throws
/// InputError.
std::vector<Route> routes_to(const Address& address);

/// Of one pool, from the text of such a file.
std::vector<Route> parse_pool(std::string_view text, const Address& pool);

}  // namespace veritune
