// A diagnosis in its three forms.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "diagnose/diagnose.h"

namespace veritune::report {

std::string text_of(const diagnose::Diagnosis& diagnosis);

nlohmann::ordered_json json_of(const diagnose::Judgement& judgement);
nlohmann::ordered_json json_of(const diagnose::Diagnosis& diagnosis);

std::string page_of(const diagnose::Diagnosis& diagnosis, const std::string& model_name);

}  // namespace veritune::report
