#pragma once

#include <algorithm>

namespace veritune {

/// The time of a launch on an accelerator. The host's clock also counts the trip there and back,
/// and a driver's profile can be anything: rusticl's reads about 0. So the profile is believed only
/// as far as the clock, less a few such trips, bears it out.
inline double believed_seconds(double profiled, double clocked, double round_trip) {
  // A GPU's kernel may well be far shorter than the trip, but no launch is as short as this.
  constexpr double shortest_launch = 2.5e-7;
  const double claimed = profiled < shortest_launch ? clocked / 4 : profiled;
  return std::clamp(claimed, clocked - 3 * round_trip, clocked);
}

}  // namespace veritune
