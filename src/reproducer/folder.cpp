#include "reproducer/folder.h"

#include "graph/text/text.h"
#include "reproducer/program.h"
#include "support/os/files.h"
#include "support/text.h"
#include "support/version.h"

namespace veritune {
namespace {

std::string blame(const Finding& finding) {
  const KernelVerdict& on_cpu = finding.on_cpu;
  if (finding.is_our_bug()) {
    return fmt::format(
        "**The bug is Veritune's, not the driver's.** The same schedule fails on Veritune's CPU "
        "target too\n"
        "({}: {}).\nSend this folder to Veritune's maintainers.\n",
        on_cpu.outcome, on_cpu.detail);
  }
  if (!on_cpu.passed()) {
    return fmt::format(
        "Whose bug this is remains open: on Veritune's CPU target, the same schedule gave no "
        "verdict\n({}: {}).\n",
        on_cpu.outcome, on_cpu.detail);
  }
  const Kit& kit = kit_for(finding.device.api);
  return fmt::format(
      "The same schedule, from the same loop IR, passes on Veritune's CPU target. That leaves the "
      "driver,\n"
      "or the way Veritune spells the kernel in {}. If the program below passes on another "
      "driver,\n"
      "such as {}, send this folder to the device's vendor.\n",
      kit.language, kit.second_opinion);
}

std::string history(const Finding& finding) {
  const Shrunk& shrunk = finding.shrunk;
  const std::string origin =
      fmt::format("It was found as `{}` under `{}`.", describe(finding.original.kernel),
                  to_string(finding.original.schedule));
  if (shrunk.attempts == 0 && !shrunk.is_minimal) return origin + "\nIt has not been shrunk.";
  return fmt::format("{}\nShrinking {} after {} attempts.", origin,
                     shrunk.is_minimal ? "found no further step that keeps the fault"
                                       : "ran out of time (see `--shrink`)",
                     shrunk.attempts);
}

std::string report(const Finding& finding) {
  const auto& [kernel, schedule] = finding.shrunk.test_case;
  const Api api = finding.device.api;
  const format::ProbeT& probe =
      *finding.candidate.probes->contents.probes.at(finding.verdict.probe);
  return fmt::format(
      R"(# A kernel for {api} fails: {outcome}

{blame}
    Device    {device}
    Platform  {platform}
    Driver    {driver}
    Kernel    {kernel}
    Schedule  {schedule}
    Launch    {tasks} work-groups of {items}
    Fault     {detail}
    Found by  Veritune {version}

## To reproduce

```sh
cc reproducer.c {libraries} -o reproducer
./reproducer        # on the device above
./reproducer NAME   # on another, by a part of its name
```

The program makes the inputs, runs the kernel, and prints the driver's version and the expected and
actual values. It exits with 1 if anything is wrong, and with 2 if it cannot try.
{exactness}

`{file}` is the kernel as the program holds it, and `graph.txt` says what it computes.
{history}
)",
      fmt::arg("api", title_of(api)), fmt::arg("libraries", kit_for(api).libraries),
      fmt::arg("file", kit_for(api).kernel_file), fmt::arg("outcome", finding.verdict.outcome),
      fmt::arg("blame", blame(finding)), fmt::arg("device", finding.device.name),
      fmt::arg("platform", finding.device.platform), fmt::arg("driver", finding.device.driver),
      fmt::arg("kernel", describe(kernel)), fmt::arg("schedule", to_string(schedule)),
      fmt::arg("tasks", finding.candidate.code->tasks),
      fmt::arg("items", finding.candidate.code->items), fmt::arg("detail", finding.verdict.detail),
      fmt::arg("version", version), fmt::arg("history", history(finding)),
      fmt::arg("exactness", finding.verdict.outcome != rejection::wrong_output ? ""
                            : probe.tolerances.empty()
                                ? "No operation rounds on these inputs, in any order, with or "
                                  "without FMA, so the result must be exact."
                                : "Each element's tolerance is the most that rounding can add, "
                                  "within the accuracy that the API requires."));
}

}  // namespace

bool is_complete(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::filesystem::exists(folder / "README.md", ignored);
}

void write_folder(const std::filesystem::path& folder, const Finding& finding) {
  create_folder(folder);
  replace_file(folder / kit_for(finding.device.api).kernel_file,
               as_bytes(finding.candidate.code->source));
  replace_file(folder / "graph.txt", as_bytes(print_graph(finding.shrunk.test_case.kernel.graph)));
  replace_file(folder / "reproducer.c",
               as_bytes(print_program(finding.candidate, finding.verdict, finding.device)));
  replace_file(folder / "README.md", as_bytes(report(finding)));
}

}  // namespace veritune
