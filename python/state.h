#pragma once

#include <nanobind/nanobind.h>

namespace veritune::python {

/// Adds `State`.
void bind_state(nanobind::module_& core);

}  // namespace veritune::python
