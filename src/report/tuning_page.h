#pragma once

#include "tune/tune.h"

namespace veritune::report {

/// How tuning ended, its progress, each kernel under the device's roofs, and what was rejected.
std::string page_of(const Tuned& tuned, const std::string& model_name);

}  // namespace veritune::report
