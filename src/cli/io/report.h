#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace veritune::cli {

using Json = nlohmann::ordered_json;

enum class Exit : uint8_t { fine = 0, finding = 1, bad_input = 2, failure = 3, interrupted = 130 };

/// What a command has to say, in both forms.
struct Report {
  Json json = Json::object();
  std::string text;
  Exit status = Exit::fine;
};

}  // namespace veritune::cli
