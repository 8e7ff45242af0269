#pragma once

#include <nanobind/nanobind.h>

namespace veritune::python {

void bind_model_editor(nanobind::module_& core);

}  // namespace veritune::python
