#pragma once

#include <algorithm>
#include <vector>

#include "support/error.h"

namespace veritune {

inline double median(std::vector<double> samples) {
  ensure(!samples.empty(), "a median has samples");
  std::sort(samples.begin(), samples.end());
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

}  // namespace veritune
