#include "compile/select.h"

#include <algorithm>

#include "support/parallel.h"
#include "support/text.h"

namespace veritune {
namespace {

/// Beyond this many failing champions, more of their kind are unlikely to do better.
constexpr size_t most_champions = 3;

std::vector<Schedule> recorded_champions(Workbench& bench, const Kernel& kernel,
                                         const Space& space) {
  std::vector<Schedule> champions;
  for (const TrialRecord& trial : bench.records().trials(digest_of(kernel))) {
    if (!trial.champion || champions.size() == most_champions) break;
    const std::optional<Schedule> schedule = parse_schedule(trial.schedule);
    if (schedule && space.admits(*schedule)) champions.push_back(*schedule);
  }
  return champions;
}

struct RegionChoice {
  size_t alternative = 0;
  std::vector<CheckedKernel> kernels;
  Fallbacks fallbacks;
};

RegionChoice choose(Workbench& bench, const Region& region) {
  const size_t count = region.alternatives.size();
  const size_t preferred = preferred_alternative(bench, region);
  RegionChoice choice;
  for (size_t turn = 0; turn < count; ++turn) {
    choice.alternative = (preferred + turn) % count;
    choice.kernels.clear();
    const Alternative& calls = region.alternatives[choice.alternative];
    for (const Call& call : calls) {
      const std::optional<CheckedKernel> checked =
          first_passing(bench, call.kernel, choice.fallbacks);
      bench.release_probes(call.kernel);
      if (!checked) break;
      choice.kernels.push_back(*checked);
    }
    if (choice.kernels.size() < calls.size()) continue;
    for (const auto& fallback : choice.fallbacks) {
      if (fallback->replacement.empty()) fallback->replacement = "other kernels for its region";
    }
    return choice;
  }
  const format::FallbackT& last = *choice.fallbacks.back();
  throw CheckError("no schedule of the kernel {} passes its check; the last: {}",
                   quote(last.kernel), last.reason);
}

}  // namespace

std::optional<CheckedKernel> first_passing(Workbench& bench, const Kernel& kernel,
                                           Fallbacks& fallbacks) {
  const Space space(kernel, bench.machine());
  const std::vector<Schedule> champions = recorded_champions(bench, kernel, space);
  const size_t earlier = fallbacks.size();
  std::vector<Schedule> tried;
  for (size_t rung = 0; rung < champions.size() + 2; ++rung) {
    const Schedule schedule = rung < champions.size()    ? champions[rung]
                              : rung == champions.size() ? bench.best_guess(kernel)
                                                         : space.plain();
    if (std::ranges::count(tried, schedule) > 0) continue;
    tried.push_back(schedule);
    const Code code = bench.build(kernel, schedule);
    const Verdict verdict = bench.check(kernel, code);
    if (verdict.passed()) {
      for (size_t i = earlier; i < fallbacks.size(); ++i) {
        fallbacks[i]->replacement = to_string(schedule);
      }
      return CheckedKernel{schedule, code};
    }
    bench.records().add({digest_of(kernel), to_string(schedule), describe(kernel), verdict.outcome,
                         verdict.detail});
    fallbacks.push_back(format::make<format::FallbackT>(
        describe(kernel), fmt::format("{} under {}: {}", verdict.outcome,
                                      quote(to_string(schedule)), verdict.detail)));
  }
  return std::nullopt;
}

size_t preferred_alternative(Workbench& bench, const Region& region) {
  if (region.alternatives.size() == 1) return 0;
  const std::optional<size_t> measured = bench.records().choice(digest_of(region));
  if (measured && *measured < region.alternatives.size()) return *measured;
  std::vector<double> estimates;
  for (const Alternative& calls : region.alternatives) {
    double& cycles = estimates.emplace_back();
    for (const Call& call : calls) {
      cycles += Space(call.kernel, bench.machine()).estimate(bench.best_guess(call.kernel));
    }
  }
  return std::ranges::min_element(estimates) - estimates.begin();
}

Selection select_kernels(Workbench& bench, const std::vector<Region>& regions) {
  const DistinctRegions distinct = merge_duplicates(regions);
  std::vector<RegionChoice> choices(distinct.examples.size());
  parallel_for(choices.size(),
               [&](size_t i) { choices[i] = choose(bench, regions[distinct.examples[i]]); });

  Selection selection;
  const auto append = [](auto& list, const auto& more) {
    list.insert(list.end(), more.begin(), more.end());
  };
  for (size_t i = 0; i < regions.size(); ++i) {
    const RegionChoice& choice = choices[distinct.kinds[i]];
    append(selection.calls, regions[i].alternatives[choice.alternative]);
    append(selection.kernels, choice.kernels);
  }
  for (const RegionChoice& choice : choices) append(selection.fallbacks, choice.fallbacks);
  return selection;
}

}  // namespace veritune
