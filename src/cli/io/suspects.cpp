#include "cli/io/suspects.h"

#include "cli/io/inputs.h"
#include "cli/io/options.h"
#include "cli/io/subject.h"
#include "diagnose/runner/result_file.h"

namespace veritune::cli {

std::pair<Model, NamedTensors> read_model_and_inputs(const Arguments& arguments) {
  const ModelSubject subject = read_subject(arguments);
  if (!subject.inputs && first_open_input(subject.model.inputs(), {}) != nullptr) {
    throw InputError("{} needs --inputs: a result is right or wrong only for some input",
                     arguments.command);
  }
  return {subject.model, subject.inputs.value_or(NamedTensors())};
}

std::pair<std::string, diagnose::Runner> open_runner(const Arguments& arguments,
                                                     const std::string& text) {
  diagnose::RunnerOptions options{.compile = compile_options(arguments)};
  if (!arguments.runner_limit.empty()) options.time_limit = parse_seconds(arguments.runner_limit);
  const size_t end = text.find_first_of("= \t'\"/\\");
  const bool has_label = end != std::string::npos && end > 0 && text[end] == '=';
  const std::string runner = has_label ? text.substr(end + 1) : text;
  const std::string label = has_label                  ? text.substr(0, end)
                            : end == std::string::npos ? text
                                                       : "runner";
  return {label, diagnose::runner_for(runner, options)};
}

std::vector<diagnose::Suspect> read_suspects(const Arguments& arguments, const Model& model) {
  std::vector<diagnose::Suspect> suspects;
  for (const std::string& text : arguments.results) {
    const auto [label, path] = split_result(text);
    suspects.push_back({label, diagnose::read_result(path, model.outputs())});
  }
  for (const std::string& text : arguments.runners) {
    auto [label, runner] = open_runner(arguments, text);
    suspects.push_back({label, std::move(runner)});
  }
  return suspects;
}

}  // namespace veritune::cli
