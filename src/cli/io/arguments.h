#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "import/ranges.h"
#include "target/accelerator.h"
#include "tensor/signature.h"

namespace veritune::cli {

/// Everything that a command line can say. An empty string means that an option was not given.
struct Arguments {
  std::string command;
  std::string file;
  std::string target;
  std::string device = std::string(default_device);
  int threads = 0;
  std::vector<std::string> shapes;
  std::string db;
  bool json = false;
  bool strict = false;
  bool no_winograd = false;
  bool reproducible = false;
  std::string triple;
  std::string cpu;
  std::string reconnect;
  std::string dump_ir;
  std::string reproducers;
  std::string shrink;
  std::string time_limit;

  std::vector<std::string> inputs;
  std::string mean;
  std::string deviation;
  std::optional<int64_t> resize;
  std::optional<int64_t> top;
  std::string labels;
  std::string output;
  std::string budget;
  std::optional<int64_t> trials;
  std::optional<uint64_t> seed;
  std::string duration = "1s";
  bool graph = false;

  std::vector<std::string> results;
  std::vector<std::string> runners;
  std::string runner_limit;
  std::optional<int64_t> calls;
  std::string report;
  std::string kernel;
  std::vector<std::string> domains;
  std::string script;
  std::string prompt;
  std::optional<int64_t> max_tokens;
  std::optional<int64_t> top_k;
  std::string temperature;
  std::string top_p;
  std::string system;
  bool raw = false;
};

/// Nothing if the command line asked for help or the version, which has then been printed.
std::optional<Arguments> parse_arguments(int count, const char* const* words);

enum class Zero : uint8_t { refused, allowed };

/// From "90", "90s", "1.5m" or "2h".
double parse_seconds(const std::string& text, Zero zero = Zero::refused);

/// From "NAME=1x3x224x224", or "NAME=" for a scalar. Inputs named k times make k variants, and an
/// input named once has its shape in all of them. There is always at least one variant.
std::vector<InputRanges> parse_ranges(const std::vector<std::string>& texts);
/// The same, where no extent may be a range.
std::vector<InputShapes> parse_shapes(const std::vector<std::string>& texts);

/// From "0.5" or "0.485,0.456,0.406". An error names the `option`.
std::vector<double> parse_numbers(std::string_view option, const std::string& text);

}  // namespace veritune::cli
