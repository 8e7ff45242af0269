#pragma once

#include <algorithm>

namespace veritune {

/// The time of a launch on an accelerator. The host's clock also counts the trip there and back,
/// and a driver's profile can be anything: rusticl's reads about 0. So the profile is believed only
/// as far as the clock, less a few such trips, bears it out.
inline double believed_seconds(double profiled, double clocked, double round_trip) {
  return std::clamp(profiled, std::max(clocked - 3 * round_trip, clocked / 4), clocked);
}

}  // namespace veritune
