// The ways in which the reference rounds a widened model's values, each of them right.
#pragma once

#include <random>

#include "diagnose/oracle/roles.h"

namespace veritune::diagnose {

/// In a wide run, which rounds only where the model's meaning depends on it.
Tensor rounded_if_due(const reference::Evaluated& it, const Role& role);

/// In a run in the model's own dtypes. Only a Cast overflows float16: elsewhere that is a finding.
Tensor rounded_as_declared(const Tensor& result, const Role& role);

/// Moves an input or an inexact result by about an ULP. That stands for other orders of summation,
/// and for the algebra by which runtimes fuse and fold.
Tensor jittered(const reference::Evaluated& it, const Role& role, bool is_input,
                std::mt19937_64& random);

/// In a wide run, moves whatever its dtype would have rounded by as much as a right run may, so
/// that near-ties flip. Seeds 2k and 2k + 1 move it in opposite directions.
Tensor shaken(const reference::Evaluated& it, const Role& role, size_t seed);

/// A decision's result, but as another run took it.
Tensor decided_as(const reference::Evaluated& it, const Tensor& taken);

}  // namespace veritune::diagnose
