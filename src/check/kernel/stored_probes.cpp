#include "check/kernel/stored_probes.h"

#include <map>
#include <tuple>

#include "device/agent.h"

namespace veritune {

std::shared_ptr<format::ProbesT> probes_to_store(const ProbeSet& set) {
  constexpr size_t most_stored = 12;
  constexpr size_t largest_mask = 4096;
  std::map<std::string, int> namesakes;
  std::multimap<int, const format::ProbeT*> by_turn;
  for (const auto& probe : set.contents.probes) {
    by_turn.emplace(namesakes[probe->name]++, probe.get());
  }

  // A copy of the whole would copy the answers too.
  const format::ProbesT& full = set.contents;
  auto stored = std::make_shared<format::ProbesT>();
  std::tie(stored->sizes, stored->weights, stored->dtypes) =
      std::tie(full.sizes, full.weights, full.dtypes);
  std::tie(stored->count, stored->run, stored->pitch) = std::tie(full.count, full.run, full.pitch);
  std::tie(stored->lengths, stored->is_for_tails) = std::tie(full.lengths, full.is_for_tails);
  for (const auto& [turn, probe] : by_turn) {
    if (stored->probes.size() == most_stored) break;
    const probe::Summary summary =
        probe::summarize(format::result_dtype(*stored), std::as_bytes(std::span(probe->expected)),
                         probe->tolerances, format::periods_of(*probe, full.sizes.size()));
    if (summary.unjudged.size() > largest_mask && !stored->probes.empty()) continue;
    stored->probes.push_back(format::make_probe(probe->name, probe->recipes));
    stored->probes.back()->summary = format::from_summary(summary);
    stored->probes.back()->periods = probe->periods;
  }
  return stored;
}

std::shared_ptr<const ProbeSet> stored_probes_of(const format::KernelT& kernel,
                                                 const format::ProbesT& stored) {
  // Its times are not used, so none is too fast.
  auto set = std::make_shared<ProbeSet>(ProbeSet{stored, 0});
  set->contents.id = new_agent_id();
  set->work = 2 * kernel.operations + 100 * static_cast<double>(stored.count);
  return set;
}

}  // namespace veritune
