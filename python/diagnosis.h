#pragma once

#include <nanobind/nanobind.h>

namespace veritune::python {

/// Adds `diagnose` and `reduce`.
void bind_diagnosis(nanobind::module_& core);

}  // namespace veritune::python
