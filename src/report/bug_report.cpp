#include "report/bug_report.h"

#include <array>
#include <nlohmann/json.hpp>

#include "report/diagnosis.h"
#include "support/os/output_file.h"
#include "support/text.h"
#include "support/version.h"
#include "tensor/io/npz.h"

namespace veritune::report {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view report_heading = "# A reduced ONNX model";

constexpr FileKind reduction_report{"a reduction's report", [](const InputFile& file) {
                                      return file.head().starts_with(report_heading);
                                    }};

/// Its producer's name comes right after its IR version, which takes two bytes.
constexpr FileKind reduced_model{"a reduced model", [](const InputFile& file) {
                                   return file.head().find("\x12\x08veritune") == 2;
                                 }};

/// An indented block, in which Markdown gives no character a meaning.
std::string verbatim(std::string_view text) {
  std::string block;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    block += fmt::format("    {}\n", line);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return block;
}

std::string listing_of(std::string_view role, const NamedTensors& tensors) {
  constexpr int64_t most_shown = 12;
  std::string lines;
  for (const auto& [name, tensor] : tensors) {
    std::vector<std::string> shown;
    while (std::ssize(shown) < std::min(tensor.size(), most_shown)) {
      shown.push_back(to_string(tensor.element(std::ssize(shown))));
    }
    lines += fmt::format("{:<8} {} {}: {}{}\n", role, quote(name), to_string(tensor.type()),
                         join(shown, " "), tensor.size() > most_shown ? " ..." : "");
  }
  return lines;
}

std::string markdown_of(const diagnose::Reduction& reduction) {
  const auto& [judgement, actual, expected] = reduction.outcome;
  const diagnose::Submodel& submodel = reduction.submodel;
  std::string finding = fmt::format("{}: {}\n", name_of(judgement.verdict), judgement.summary);
  for (const std::string& sentence : judgement.evidence) finding += sentence + "\n";
  if (!reduction.runner.empty()) finding += "The runner: " + reduction.runner + "\n";
  std::string nodes;
  for (const diagnose::Step& step : submodel.steps) nodes += text_of(step) + "\n";
  return fmt::format(
      "{}\n\n{}\n## The model\n\nOpset {}, with {}.\n\n{}\n## The data\n\n{}\n"
      "## To reproduce it\n\nRun `model.onnx` on `inputs.npz`, and compare the outputs with "
      "`expected.npz`.{}\n\n"
      "Veritune {} reduced it from {} in {}{}.\n",
      report_heading, verbatim(finding), submodel.opset(), text_of(measure(submodel)),
      verbatim(nodes),
      verbatim(listing_of("input", submodel.inputs) + listing_of("weight", submodel.weights) +
               listing_of("expected", expected) + listing_of("actual", actual)),
      reduction.runner.empty()
          ? ""
          : fmt::format("\nThose come from a float64 reference.{}",
                        actual.empty() ? "" : " `actual.npz` holds what the runtime gave."),
      version, text_of(reduction.original), counted(reduction.calls, "run"),
      reduction.is_complete ? "" : ", and stopped before it was done");
}

nlohmann::ordered_json json_of(const diagnose::Size& size) {
  return {{"nodes", size.nodes},
          {"input_elements", size.input_elements},
          {"weight_elements", size.weight_elements}};
}

}  // namespace

void require_reduction_folder(const fs::path& folder, const std::vector<fs::path>& read) {
  std::error_code ignored;
  const fs::path report = folder / "report.md";
  const bool is_ours =
      fs::is_regular_file(report, ignored) && file_starts_with(report, report_heading);
  const std::array<std::pair<const char*, const FileKind*>, 5> files{
      {{"model.onnx", &reduced_model},
       {"inputs.npz", &npz_file},
       {"expected.npz", &npz_file},
       {"actual.npz", &npz_file},
       {"report.md", &reduction_report}}};
  for (const auto& [name, kind] : files) {
    const fs::path file = folder / name;
    if (!fs::exists(file, ignored)) continue;
    if (std::ranges::any_of(read, [&](const fs::path& it) { return is_same_file(it, file); })) {
      throw InputError("the reduction would replace {}, which it reads", quote(file.string()));
    }
    if (!is_ours) {
      throw InputError("{} exists and is from no earlier reduction; name another folder",
                       quote(file.string()));
    }
    require_writable(file, *kind);
  }
  fs::path nearest = fs::absolute(folder);
  while (!fs::exists(nearest, ignored) && nearest.has_relative_path()) {
    nearest = nearest.parent_path();
  }
  if (!fs::is_directory(nearest, ignored)) {
    throw InputError("{} is not a folder", quote(nearest.string()));
  }
  require_replaceable(nearest / "report.md");
}

void write_reduction(const fs::path& folder, const diagnose::Reduction& reduction) {
  require_reduction_folder(folder, {});
  create_folder(folder);
  // First, since it marks the folder as one that may be written again.
  write_output(folder / "report.md", reduction_report, as_bytes(markdown_of(reduction)));
  write_output(folder / "model.onnx", reduced_model,
               as_bytes(reduction.submodel.model().content()));
  write_npz(folder / "inputs.npz", reduction.submodel.inputs);
  write_npz(folder / "expected.npz", reduction.outcome.expected);
  if (std::error_code ignored; reduction.outcome.actual.empty()) {
    fs::remove(folder / "actual.npz", ignored);
  } else {
    write_npz(folder / "actual.npz", reduction.outcome.actual);
  }
}

std::string text_of(const diagnose::Size& size) {
  return fmt::format("{}, {} and {}", counted(size.nodes, "node"),
                     counted(size.input_elements, "input element"),
                     counted(size.weight_elements, "weight"));
}

nlohmann::ordered_json json_of(const diagnose::Reduction& reduction) {
  nlohmann::ordered_json json = json_of(measure(reduction.submodel));
  json.update({{"original", json_of(reduction.original)},
               {"calls", reduction.calls},
               {"complete", reduction.is_complete},
               {"finding", json_of(reduction.outcome.judgement)}});
  return json;
}

}  // namespace veritune::report
