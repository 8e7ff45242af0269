#include "compile/miscompiles.h"

#include <algorithm>

#include "records/store.h"
#include "reproducer/folder.h"
#include "support/clock.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/text.h"

namespace veritune {
namespace {

std::filesystem::path root_for(const CompileOptions& options) {
  return options.reproducers.value_or(
      options.db.value_or(default_store_path()).replace_extension() += "-reproducers");
}

std::pair<Candidate, Verdict> try_out(Workbench& bench, const Specimen& specimen) {
  // A shrunk kernel may hide a clamp, which is no news about the model.
  const WarningScope quiet([](const std::string&) {});
  Candidate candidate{bench.probes(specimen.kernel),
                      bench.build(specimen.kernel, specimen.schedule)};
  Verdict verdict = bench.examine(candidate);
  return {std::move(candidate), std::move(verdict)};
}

}  // namespace

MiscompileReporter::MiscompileReporter(Workbench& bench)
    : bench_(bench),
      root_(root_for(bench.options())),
      shrink_seconds_(bench.options().shrink_seconds) {}

void MiscompileReporter::catch_up() {
  const std::optional<Accelerator>& device = bench_.machine().accelerator;
  if (!device) return;
  for (const Rejection& rejection : bench_.rejections(seen_)) {
    ++seen_;
    if (!rejection.verdict.is_miscompile() || !can_write_) continue;
    const std::string digest = Digest()
                                   .add(digest_of(rejection.kernel))
                                   .add(to_string(rejection.schedule))
                                   .add(device->name)
                                   .add(device->driver)
                                   .hex();
    const std::filesystem::path folder =
        root_ / fmt::format("{}-{}", rejection.verdict.outcome, digest.substr(0, 12));
    if (is_complete(folder) || investigate(rejection, *device, folder)) folders_.push_back(folder);
  }
}

bool MiscompileReporter::investigate(const Rejection& rejection, const Accelerator& device,
                                     const std::filesystem::path& folder) {
  const Specimen original{rejection.kernel, rejection.schedule};
  Finding finding{device, original, {}, {original}, {}, {}};
  // A stored verdict does not say on which probe it failed, nor a race who did.
  std::tie(finding.candidate, finding.verdict) = try_out(bench_, original);
  if (!finding.verdict.is_miscompile()) {
    warn(fmt::format("{} under {} did not fail again, so it gets no reproducer",
                     describe(original.kernel), quote(to_string(original.schedule))));
    return false;
  }
  finding.on_cpu = try_out(bench_.host(), original).second;
  bench_.host().release_probes(original.kernel);

  const auto still_fails = [&](const Specimen& specimen) {
    if (!Space(specimen.kernel, bench_.machine()).admits(specimen.schedule)) return false;
    auto [candidate, verdict] = try_out(bench_, specimen);
    if (digest_of(specimen.kernel) != digest_of(original.kernel)) {
      bench_.release_probes(specimen.kernel);
    }
    // Shrinking must not trade the driver's fault for one of ours.
    const bool is_same = verdict.outcome == finding.verdict.outcome &&
                         try_out(bench_.host(), specimen).second.passed();
    bench_.host().release_probes(specimen.kernel);
    if (is_same) std::tie(finding.candidate, finding.verdict) = std::pair(candidate, verdict);
    return is_same;
  };
  if (finding.on_cpu.passed()) {
    const Stopwatch stopwatch;
    finding.shrunk = shrink(original, still_fails,
                            std::min(shrink_seconds_, bench_.options().shrink_seconds / 2));
    shrink_seconds_ -= stopwatch.seconds();
  }

  try {
    write_folder(folder, finding);
  } catch (const InputError& error) {
    warn(fmt::format("no reproducers will be written: {}", error.what()));
    return can_write_ = false;
  }
  warn(fmt::format("{} {} ({}); see {}",
                   finding.on_cpu.passed() ? "the driver miscompiles"
                                           : "a bug in Veritune, not in the driver, breaks",
                   describe(original.kernel), finding.verdict.outcome, quote(folder.string())));
  return true;
}

}  // namespace veritune
