#include "diagnose/runner/runner.h"

#include <algorithm>

#include "diagnose/runner/plain_edges.h"
#include "diagnose/runner/submodel.h"
#include "session/session.h"
#include "support/os/command.h"
#include "support/os/files.h"
#include "support/os/temporary_folder.h"
#include "support/text.h"
#include "tensor/io/npz.h"

namespace veritune::diagnose {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

/// With which the package's own runner says that a runtime is not installed.
constexpr int status_not_installed = 69;

/// In one pass, since a path may itself hold a placeholder.
std::string with_paths(std::string_view word, const std::map<std::string_view, fs::path>& paths) {
  std::string text;
  while (!word.empty()) {
    const auto found =
        std::ranges::find_if(paths, [&](const auto& it) { return word.starts_with(it.first); });
    text += found == paths.end() ? std::string(1, word[0]) : found->second.string();
    word.remove_prefix(found == paths.end() ? 1 : found->first.size());
  }
  return text;
}

bool mentions(const Words& words, std::string_view placeholder) {
  return std::ranges::any_of(
      words, [&](const std::string& word) { return word.find(placeholder) != std::string::npos; });
}

Outcome run_command(const Words& command, const fs::path& model, const NamedTensors& inputs,
                    const RunnerOptions& options, bool is_built_in) {
  const TemporaryFolder folder;
  const std::map<std::string_view, fs::path> paths{{"{model}", model},
                                                   {"{inputs}", folder.path() / "inputs.npz"},
                                                   {"{outputs}", folder.path() / "outputs.npz"}};
  write_npz(paths.at("{inputs}"), inputs);
  Words words;
  for (const std::string& word : command) words.push_back(with_paths(word, paths));
  const CommandEnding ending = run_to_end(words, options.time_limit);
  if (is_built_in && ending.status == status_not_installed) {
    throw InputError("{}", ending.last_line);
  }
  if (ending.timed_out) {
    return Failure{Verdict::timeout, fmt::format("it did not end within {} s", options.time_limit),
                   ending.last_line};
  }
  if (ending.status != 0) {
    return Failure{Verdict::crash, "it ended with " + ending.description, ending.last_line};
  }
  if (!fs::exists(paths.at("{outputs}"))) {
    return Failure{Verdict::crash, "it ended without writing {outputs}", ending.last_line};
  }
  try {
    return read_npz(InputFile(paths.at("{outputs}")));
  } catch (const InputError& error) {
    return Failure{Verdict::crash, "its {outputs} cannot be read", error.what()};
  }
}

Runner command_runner(const Words& words, const std::string& description,
                      const RunnerOptions& options, bool is_built_in) {
  const auto run = [=](const Model& model, const NamedTensors& inputs) {
    return with_model_file(model, [&](const fs::path& file) {
      return run_command(words, file, inputs, options, is_built_in);
    });
  };
  return {run, description, mentions(words, "{model}") && mentions(words, "{inputs}")};
}

Runner own_runner(const CompileOptions& options) {
  require_valid(options);
  const auto run = [=](const Model& model, const NamedTensors& inputs) -> Outcome {
    try {
      const Session::Outputs outputs = Session(model, options).run(inputs);
      return NamedTensors(outputs.begin(), outputs.end());
    } catch (const CheckError& error) {
      return Failure{Verdict::crash, "it refused its own code", error.what()};
    }
  };
  return {run, "Veritune's " + options.target + " target", true,
          options.address().is_local() ? std::optional(options) : std::nullopt};
}

/// An error's text without the names, paths and sizes that change from one submodel to the next.
std::string skeleton_of(const Failure& failure) {
  std::string skeleton = failure.detail;
  // A signal says enough, and what was printed before it is chance.
  if (failure.verdict != Verdict::crash || failure.detail.find("signal") != std::string::npos) {
    return skeleton;
  }
  std::string word;
  for (const char character : failure.last_words + " ") {
    if (character != ' ') {
      word += character;
    } else if (const std::string whole = std::exchange(word, "");
               whole.find_first_of("0123456789/'\"") == std::string::npos) {
      skeleton += " " + whole;
    }
  }
  return skeleton;
}

}  // namespace

Outcome Runner::operator()(const Model& model, const NamedTensors& inputs) const {
  if (own || !takes_any_model || !has_coded_ports(model)) return run(model, inputs);
  const Submodel whole = whole_of(model, inputs);
  return run(whole.model(), whole.inputs);
}

Runner runner_for(const std::string& text, const RunnerOptions& options) {
  if (text == "cpu" || api_named(text)) {
    CompileOptions compile = options.compile;
    compile.target = text;
    if (text == "cpu") compile = compile.for_processor();
    return own_runner(compile);
  }
  const std::map<std::string, std::string> peers{
      {"onnxruntime", "ONNX Runtime"}, {"openvino", "OpenVINO"}, {"tvm", "TVM"}};
  if (peers.contains(text)) {
    return command_runner(
        {options.compile.python, "-m", "veritune._peers", text, "{model}", "{inputs}", "{outputs}"},
        peers.at(text), options, true);
  }
  const Words words = split_words(text);
  if (!mentions(words, "{outputs}")) {
    throw InputError(
        "the runner {} is none of cpu, opencl, cuda, vulkan, onnxruntime, openvino and tvm, and as "
        "a "
        "command it has no {{outputs}}; write it as 'PROGRAM {{model}} {{inputs}} {{outputs}}'",
        quote(text));
  }
  return command_runner(words, text, options, false);
}

Outcome with_model_file(const Model& model, const std::function<Outcome(const fs::path&)>& use) {
  if (const std::optional<fs::path>& path = model.path()) {
    Outcome outcome = use(*path);
    // A runner that has read another model is not to blame for its result.
    model.require_current_files();
    return outcome;
  }
  const TemporaryFolder folder;
  const fs::path file = folder.path() / "model.onnx";
  replace_file(file, as_bytes(model.content()));
  return use(file);
}

NamedTensors named_as_outputs(NamedTensors result, const Signature& outputs) {
  if (result.size() != outputs.size()) return result;
  NamedTensors named;
  for (const Port& output : outputs) {
    const auto found = result.find(fmt::format("arr_{}", named.size()));
    if (found == result.end() || result.contains(output.name)) return result;
    named.emplace(output.name, found->second);
  }
  return named;
}

std::optional<Failure> failure_on_any_model(const Runner& runner) {
  const NamedTensors inputs{{"x", Tensor::filled({DType::float32, {1, 4}}, 1)}};
  const Outcome outcome = runner.run(least_model(inputs), inputs);
  const auto* failure = std::get_if<Failure>(&outcome);
  return failure != nullptr ? std::optional(*failure) : std::nullopt;
}

Judgement judgement_of(const Failure& failure) {
  Judgement judgement{.verdict = failure.verdict, .summary = failure.detail};
  judgement.signature = skeleton_of(failure);
  if (!failure.last_words.empty()) {
    judgement.evidence = {"Its last words were " + quote(failure.last_words) + "."};
  }
  judgement.next_step =
      failure.verdict == Verdict::timeout
          ? "If it is only slow, raise --runner-limit. `veritune reduce` shrinks a model that "
            "hangs it."
          : "Check the runner by hand. If the model is the cause, `veritune reduce` shrinks it.";
  return judgement;
}

}  // namespace veritune::diagnose
