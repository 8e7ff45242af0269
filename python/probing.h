#pragma once

#include <nanobind/nanobind.h>

namespace veritune::python {

/// What `veritune.judge` is built on.
void bind_probing(nanobind::module_& core);

}  // namespace veritune::python
