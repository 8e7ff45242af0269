#include <algorithm>

#include "cli/common.h"
#include "runtime/module.h"
#include "support/text.h"
#include "tensor/npz.h"

namespace veritune::cli {
namespace {

std::string preview(const Tensor& tensor) {
  constexpr size_t shown = 6;
  const std::span<float> elements = tensor.elements<float>();
  std::string start = join(elements.first(std::min(shown, elements.size())), " ",
                           [](float x) { return fmt::format("{:.6g}", x); });
  if (elements.size() <= shown) return start;
  const auto largest = std::ranges::max_element(elements);
  return fmt::format("{} ... (largest {:.6g} at {})", start, *largest, largest - elements.begin());
}

}  // namespace

Report run_command(const Arguments& arguments) {
  require_output(arguments, ".npz");
  const NamedTensors inputs =
      read_inputs(arguments, declared_inputs(arguments)).value_or(NamedTensors());
  Report report;
  const auto module = load_or_compile(arguments, inputs, report);
  const NamedTensors outputs = module->run(inputs);

  for (const auto& [name, type] : module->outputs()) {
    report.json["outputs"][name] = {{"dtype", name_of(type.dtype)}, {"shape", type.shape}};
    report.text +=
        fmt::format("{} {}: {}\n", quote(name), to_string(type), preview(outputs.at(name)));
  }

  if (!arguments.output.empty()) {
    write_npz(arguments.output, outputs);
    report.json["output"] = arguments.output;
    report.text += fmt::format("wrote {}\n", arguments.output);
  }
  return report;
}

}  // namespace veritune::cli
