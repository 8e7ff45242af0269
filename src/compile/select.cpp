#include "compile/select.h"

#include <algorithm>
#include <bit>

#include "compile/context/borrowing.h"
#include "schedule/space/obstacles.h"
#include "schedule/space/open_space.h"
#include "support/os/parallel.h"
#include "support/text.h"
#include "tensor/storage.h"

namespace veritune {
namespace {

/// Beyond this many failing champions, more of their kind are unlikely to do better.
constexpr size_t most_champions = 3;

std::vector<Schedule> recorded_champions(CompileContext& context, const Kernel& kernel,
                                         const Space& space) {
  std::vector<Schedule> champions;
  for (const TrialRecord& trial : context.records().trials(digest_of(kernel))) {
    if (!trial.champion || champions.size() == most_champions) break;
    const std::optional<Schedule> schedule = parse_schedule(trial.schedule);
    if (schedule && space.admits(*schedule)) champions.push_back(*schedule);
  }
  // A store of version 1 had no keys.
  if (!champions.empty()) context.records().set_key(digest_of(kernel), key_of(kernel));
  return champions;
}

struct RegionChoice {
  size_t alternative = 0;
  std::vector<CheckedKernel> kernels;
  Fallbacks fallbacks;
};

void name_replacement(Fallbacks& fallbacks, size_t from, const std::string& replacement) {
  for (size_t i = from; i < fallbacks.size(); ++i) {
    if (fallbacks[i]->replacement.empty()) fallbacks[i]->replacement = replacement;
  }
}

[[noreturn]] void give_up(const Fallbacks& fallbacks) {
  const format::FallbackT& last = *fallbacks.back();
  throw CheckError("no schedule of the kernel {} passes its check; the last: {}",
                   quote(last.kernel), last.reason);
}

std::optional<CheckedKernel> select(CompileContext& context, const Kernel& kernel,
                                    Fallbacks& fallbacks) {
  std::optional<CheckedKernel> checked = first_passing(context, kernel, fallbacks);
  if (checked) context.note_probes_to_store(kernel);
  context.release_probes(kernel);
  return checked;
}

/// The last attempt: the unfused alternative, with the CPU for each kernel that needs it.
RegionChoice choose_with_host(CompileContext& context, const Region& region, Fallbacks fallbacks) {
  RegionChoice choice{region.alternatives.size() - 1, {}, std::move(fallbacks)};
  for (const Call& call : region.alternatives.back()) {
    Fallbacks failures;
    std::optional<CheckedKernel> checked = select(context, call.kernel, failures);
    if (!checked && failures.empty()) {
      failures.push_back(format::make<format::FallbackT>(
          describe(call.kernel),
          fmt::format("{}: {}", rejection::over_limit,
                      obstacle_to(at_typical_lengths(call.kernel),
                                  context.machine().accelerator.value_or(Accelerator()))
                          .value_or("no schedule fits the device"))));
    }
    if (!checked) name_replacement(failures, 0, "the CPU");
    for (const auto& failure : failures) {
      std::erase_if(choice.fallbacks, [&](const auto& known) {
        return known->kernel == failure->kernel && known->reason == failure->reason;
      });
      choice.fallbacks.push_back(failure);
    }
    if (!checked) checked = select(context.host(), call.kernel, choice.fallbacks);
    if (!checked) give_up(choice.fallbacks);
    choice.kernels.push_back(*checked);
  }
  return choice;
}

RegionChoice choose(CompileContext& context, const Region& region) {
  const size_t count = region.alternatives.size();
  const size_t preferred = preferred_alternative(context, region);
  RegionChoice choice;
  for (size_t turn = 0; turn < count; ++turn) {
    choice.alternative = (preferred + turn) % count;
    choice.kernels.clear();
    const Alternative& calls = region.alternatives[choice.alternative];
    for (const Call& call : calls) {
      const std::optional<CheckedKernel> checked = select(context, call.kernel, choice.fallbacks);
      if (!checked) break;
      choice.kernels.push_back(*checked);
    }
    if (choice.kernels.size() == calls.size()) return choice;
  }
  if (!context.machine().accelerator) give_up(choice.fallbacks);
  return choose_with_host(context, region, std::move(choice.fallbacks));
}

/// Only the driver knows how many items a kernel's registers allow. Keeping to that limit is no
/// fallback: the analytic model chooses again within it, and any other schedule gets fewer items.
std::pair<CheckedKernel, KernelVerdict> check_within_limits(CompileContext& context,
                                                            const Kernel& kernel, Schedule schedule,
                                                            bool is_guess) {
  for (Machine machine = context.machine();;) {
    const Code code = context.build(kernel, schedule);
    const KernelVerdict verdict = context.check(kernel, code);
    if (verdict.outcome != rejection::over_limit || schedule.group == 1 || !machine.accelerator) {
      return {{schedule, code}, verdict};
    }
    schedule.group = static_cast<int>(std::bit_ceil(static_cast<unsigned>(schedule.group)) / 2);
    machine.accelerator->largest_group = schedule.group;
    if (kernel.is_open()) continue;
    const Space space(kernel, machine);
    schedule = is_guess ? space.best_guess() : space.effective(schedule);
  }
}

}  // namespace

std::optional<CheckedKernel> first_passing(CompileContext& context, const Kernel& kernel,
                                           Fallbacks& fallbacks) {
  const Kernel typical = at_typical_lengths(kernel);
  const Space space(typical, context.machine());
  const std::vector<Schedule> champions = recorded_champions(context, typical, space);
  const std::vector<Schedule> fallback_schedules = space.fallback_schedules();
  const size_t earlier = fallbacks.size();
  std::vector<Schedule> tried;
  for (size_t attempt = 0; attempt <= champions.size() + fallback_schedules.size(); ++attempt) {
    Schedule schedule = attempt < champions.size() ? champions[attempt]
                        : attempt == champions.size()
                            ? context.best_guess(typical)
                            : fallback_schedules[attempt - champions.size() - 1];
    if (std::ranges::count(tried, schedule) > 0 || !space.admits(schedule)) continue;
    tried.push_back(schedule);
    if (kernel.is_open()) {
      const OpenSpace open(kernel, context.machine(), context.options().has_state);
      schedule =
          attempt <= champions.size() ? open.with_best_blocks(schedule) : open.opened(schedule);
      if (!open.admits(schedule)) continue;
    }

    const auto [checked, verdict] =
        check_within_limits(context, kernel, schedule, attempt == champions.size());
    if (verdict.passed()) {
      name_replacement(fallbacks, earlier, to_string(checked.schedule));
      return checked;
    }
    context.reject({kernel, checked.schedule, verdict});
    fallbacks.push_back(format::make<format::FallbackT>(
        describe(kernel), fmt::format("{} under {}: {}", verdict.outcome,
                                      quote(to_string(checked.schedule)), verdict.detail)));
  }
  return std::nullopt;
}

std::vector<Region> regions_for(const Graph& optimized, const CompileContext& context) {
  const CompileOptions& options = context.options();
  // No model of an accelerator knows what Winograd's transforms cost there.
  const Offers offers = options.reproducible            ? Offers::none
                        : context.machine().accelerator ? Offers::split_reductions
                        : options.winograd              ? Offers::winograd
                                                        : Offers::none;
  std::vector<Region> regions = cut_regions(optimized, offers);
  for (Region& region : regions) {
    for (Alternative& calls : region.alternatives) {
      for (Call& call : calls) call.kernel.is_reproducible = options.reproducible;
    }
  }
  return regions;
}

std::vector<double> estimate_alternatives(CompileContext& context, const Region& region) {
  std::vector<double> estimates;
  for (const Alternative& calls : region.alternatives) {
    double& cycles = estimates.emplace_back();
    for (const Call& call : calls) {
      if (call.is_fallback) continue;
      const Kernel typical = at_typical_lengths(call.kernel);
      cycles += Space(typical, context.machine()).estimate(context.best_guess(typical));
    }
  }
  return estimates;
}

size_t preferred_alternative(CompileContext& context, const Region& region) {
  if (region.alternatives.size() == 1) return 0;
  const std::optional<size_t> measured =
      context.records().choice(digest_of(at_typical_lengths(region)));
  if (measured && *measured < region.alternatives.size()) return *measured;
  const std::vector<double> estimates = estimate_alternatives(context, region);
  return std::ranges::min_element(estimates) - estimates.begin();
}

Selection select_kernels(CompileContext& context, const std::vector<Region>& regions) {
  const DistinctRegions distinct = merge_duplicates(regions);
  std::vector<RegionChoice> choices(distinct.examples.size());
  // The largest come first, so that the threads end together.
  std::vector<size_t> queue = distinct.examples;
  const auto size_of_result = [&](size_t region) {
    return element_count(regions[region].alternatives[0].back().kernel.shape()).typical();
  };
  std::ranges::stable_sort(queue, std::greater(), size_of_result);
  const Recycling recycling;
  parallel_for(queue.size(), [&](size_t i) {
    choices[distinct.kinds[queue[i]]] = choose(context, regions[queue[i]]);
  });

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
  name_replacement(selection.fallbacks, 0, "other kernels for its region");
  return selection;
}

}  // namespace veritune
