// Describes how a tensor is wrong.
#pragma once

#include "diagnose/findings/judgement.h"
#include "diagnose/oracle/tolerance.h"

namespace veritune::diagnose {

/// Of a tensor that departs from its tolerance.
Pattern pattern_of(const Tolerance& tolerance, const Tensor& actual);

/// Its last two axes, and if it has more, those before against the rows.
std::vector<HeatMap> heat_maps_of(const Tolerance& tolerance, const Tensor& actual);

}  // namespace veritune::diagnose
