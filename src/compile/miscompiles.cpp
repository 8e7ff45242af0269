#include "compile/miscompiles.h"

#include <algorithm>

#include "records/store.h"
#include "schedule/space/open_space.h"
#include "support/cancellation.h"
#include "support/clock.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/os/files.h"
#include "support/text.h"

namespace veritune {
namespace {

std::filesystem::path root_for(const CompileOptions& options) {
  return options.reproducers.value_or(folder_beside(options.db, "reproducers"));
}

std::pair<Candidate, KernelVerdict> try_out(CompileContext& context, const TestCase& test_case) {
  // A shrunk kernel may hide a clamp, which is no news about the model.
  const WarningScope quiet([](const std::string&) {});
  Candidate candidate{context.probes(test_case.kernel),
                      context.build(test_case.kernel, test_case.schedule)};
  KernelVerdict verdict = context.examine(candidate);
  return {std::move(candidate), std::move(verdict)};
}

KernelVerdict try_on_cpu(CompileContext& context, const TestCase& test_case) {
  KernelVerdict verdict = try_out(context.host(), test_case).second;
  context.host().release_probes(test_case.kernel);
  return verdict;
}

std::string folder_name(const Rejection& rejection, const Accelerator& device) {
  Digest digest;
  digest.add(digest_of(rejection.kernel))
      .add(to_string(rejection.schedule))
      .add(device.name)
      .add(device.driver);
  return fmt::format("{}-{}", rejection.verdict.outcome, digest.hex().substr(0, 12));
}

}  // namespace

MiscompileReporter::MiscompileReporter(CompileContext& context, std::function<bool()> may_go_on)
    : context_(context),
      may_go_on_(std::move(may_go_on)),
      root_(root_for(context.options())),
      shrink_seconds_(context.options().shrink_seconds) {}

void MiscompileReporter::catch_up() {
  const std::optional<Accelerator>& device = context_.machine().accelerator;
  if (!device) return;
  for (Rejection rejection : context_.rejections(seen_)) {
    ++seen_;
    if (rejection.kernel.is_open()) {
      // A reproducer has fixed shapes.
      rejection.schedule =
          OpenSpace(rejection.kernel, context_.machine()).closed(rejection.schedule);
      rejection.kernel = at_typical_lengths(rejection.kernel);
    }
    if (rejection.verdict.is_miscompile()) try_to_report(rejection, *device, Age::fresh);
  }
}

void MiscompileReporter::make_up_for(const Kernel& kernel) {
  const std::optional<Accelerator>& device = context_.machine().accelerator;
  if (!device) return;
  for (const TrialRecord& trial : context_.records().trials(digest_of(kernel))) {
    const KernelVerdict verdict{trial.outcome, trial.detail};
    if (!verdict.is_miscompile()) continue;
    const std::optional<Schedule> schedule = parse_schedule(trial.schedule);
    if (!schedule || !Space(kernel, context_.machine()).admits(*schedule)) continue;
    const Rejection rejection{kernel, *schedule, verdict};
    if (is_complete(root_ / folder_name(rejection, *device))) continue;
    try_to_report(rejection, *device, Age::recorded);
  }
}

void MiscompileReporter::try_to_report(const Rejection& rejection, const Accelerator& device,
                                       Age age) {
  // The compile has its answer already, and must not be lost for want of a report.
  const auto give_up = [&](const Error& error) {
    warn(fmt::format("cannot write a reproducer for {}: {}", describe(rejection.kernel),
                     error.what()));
  };
  try {
    report(rejection, device, age);
  } catch (const InputError& error) {
    give_up(error);
  } catch (const DeviceError& error) {
    give_up(error);
  }
}

void MiscompileReporter::report(const Rejection& rejection, const Accelerator& device, Age age) {
  const std::filesystem::path folder = root_ / folder_name(rejection, device);
  if (!attempted_.insert(folder).second) return;
  std::string_view blame;
  if (!is_complete(folder)) {
    create_folder(root_);  // before the long work
    const std::optional<Finding> finding =
        investigate({rejection.kernel, rejection.schedule}, device);
    if (!finding && age == Age::recorded) return;
    if (!finding) throw DeviceError("it did not fail again");
    const CancellationScope to_its_end(nullptr);
    write_folder(folder, *finding);
    if (finding->is_our_bug()) blame = " by a bug in Veritune, not in the driver";
    if (finding->on_cpu.passed()) blame = " on this driver, and not on the CPU";
  }
  folders_.push_back(folder);
  warn(fmt::format("{} fails ({}){}; its reproducer is {}", describe(rejection.kernel),
                   rejection.verdict.outcome, blame, quote(folder.string())));
}

std::optional<Finding> MiscompileReporter::investigate(const TestCase& original,
                                                       const Accelerator& device) {
  // A stored verdict does not say on which probe it failed, nor a race who did.
  const auto [candidate, verdict] = try_out(context_, original);
  if (!verdict.is_miscompile()) return std::nullopt;
  Finding finding{device, original, try_on_cpu(context_, original), {original}, candidate, verdict};
  if (finding.on_cpu.passed()) shrink_within_allowance(finding);
  return finding;
}

void MiscompileReporter::shrink_within_allowance(Finding& finding) {
  const auto still_fails = [&](const TestCase& test_case) {
    ++finding.shrunk.attempts;
    if (!Space(test_case.kernel, context_.machine()).admits(test_case.schedule)) return false;
    const auto tried = try_out(context_, test_case);
    if (digest_of(test_case.kernel) != digest_of(finding.original.kernel)) {
      context_.release_probes(test_case.kernel);
    }
    // Shrinking must not trade the driver's fault for another, or for one of ours.
    if (tried.second.outcome != finding.verdict.outcome ||
        !try_on_cpu(context_, test_case).passed()) {
      return false;
    }
    finding.shrunk.test_case = test_case;
    std::tie(finding.candidate, finding.verdict) = tried;
    return true;
  };
  const double allowance = std::min(shrink_seconds_, context_.options().shrink_seconds / 2);
  const Stopwatch stopwatch;
  try {
    finding.shrunk = shrink(finding.original, still_fails,
                            [&] { return stopwatch.seconds() < allowance && may_go_on_(); });
  } catch (const Cancelled&) {
    return;  // it is written as far as it has shrunk
  }
  shrink_seconds_ -= stopwatch.seconds();
}

}  // namespace veritune
