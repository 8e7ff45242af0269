#pragma once

#include "diagnose/findings/judgement.h"
#include "diagnose/oracle/oracle.h"

namespace veritune::diagnose {

/// What else a user should know of a result, whatever its verdict: where its first NaN is, that it
/// flushes subnormals, or that the comparison says little. There is a reading for each output.
std::vector<std::string> remarks_on(const Oracle& oracle, const NamedTensors& result,
                                    std::span<const Reading> readings, bool has_intermediates);

}  // namespace veritune::diagnose
