// Chooses probes' inputs. It aims for sums that do not round and clamps that hide nothing, but
// nothing relies on its success: bounds.h works out what each probe really guarantees.
#pragma once

#include <string>
#include <vector>

#include "graph/kernel.h"
#include "probe/data.h"

namespace veritune {

enum class ProbeStyle : uint8_t {
  dense,       ///< every term counts, and every clamp is open
  swinging,    ///< both signs, and large enough that clamps act on both sides
  wide,        ///< one argument has many bits, and its partner is sparse
  covering,    ///< fewer bits against a dense partner, so that no single term can lose any
  full,        ///< every argument has all 24 bits, so only error bounds apply
  negative,    ///< far below zero, where a maximum that starts from 0 shows
  large_mean,  ///< far above zero, where an exponential that is not shifted overflows
  huge,        ///< both
  masked,      ///< half of the elements are -1e9
  nan,         ///< a few of the elements are NaN
};

struct ProbePlan {
  ProbeStyle style;
  ValueId wide_argument = 0;
  double gain = 1;  ///< scales the values of a swinging probe
  int part = 0;     ///< of a covering probe
};

/// A long sum has no room for every term to be wide at once. Each element of the argument is then
/// wide in one of several probes, and zero in the others.
struct Covering {
  int bits;
  int parts;
};

Covering covering_of(const Graph& graph);

std::string name_of(const ProbePlan& plan);

/// One recipe for each argument. The parts of a covering probe need the same seed.
std::vector<probe::Recipe> plan_recipes(const Kernel& kernel, const ProbePlan& plan, uint64_t seed);

/// The arguments that a contraction multiplies.
std::vector<ValueId> factor_arguments(const Graph& graph);

}  // namespace veritune
