#pragma once

#include <nanobind/nanobind.h>

#include "diagnose/findings/judgement.h"

namespace veritune::python {

std::string json_text_of(const diagnose::Judgement& judgement);

/// Adds `diagnose` and `reduce`.
void bind_diagnosis(nanobind::module_& core);

}  // namespace veritune::python
