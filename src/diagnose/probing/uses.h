// What a graph does with its inputs, from which the judge of a kernel chooses their values.
#pragma once

#include <set>

#include "import/import.h"

namespace veritune::diagnose {

struct InputUse {
  int64_t index_limit = 0;  ///< that it has to stay below, if it holds indices
  int64_t terms = 1;        ///< of the longest sum of which it is the second factor
  bool decides_shapes = false;
  std::set<double> thresholds = {};  ///< the constants with which it is compared
};

struct Uses {
  std::map<std::string, InputUse> inputs;
  int64_t longest_sum = 1;
  bool has_products = false;
  bool has_exponentials = false;
  bool has_extrema = false;  ///< it takes the largest or the least of many elements
  bool sorts = false;
};

Uses uses_in(const Traced& traced);

}  // namespace veritune::diagnose
