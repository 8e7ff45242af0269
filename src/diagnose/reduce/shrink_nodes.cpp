#include <algorithm>

#include "diagnose/reduce/shrink.h"

namespace veritune::diagnose {
namespace {

using Names = std::vector<std::string>;

bool keep_all(size_t /*step*/) {
  return true;
}

bool is_read(const Submodel& submodel, const std::string& name) {
  return std::ranges::any_of(
      submodel.steps, [&](const Step& step) { return std::ranges::count(step.reads, name) > 0; });
}

class NodeShrinker {
 public:
  explicit NodeShrinker(FaultReducer& reducer)
      : reducer_(reducer), values_(reducer.best().values()) {}

  void run() {
    drop_outputs();
    drop_constants();
    if (best().outputs.size() == 1) find_last_step();
    reducer_.anchor();
    if (best().outputs.size() == 1) find_first_step();
    for (size_t chunk = std::max<size_t>(best().steps.size() / 2, 1); chunk > 0; chunk /= 2) {
      remove_chunks(chunk);
    }
  }

 private:
  const Submodel& best() const { return reducer_.best(); }

  bool attempt(const Names& outputs, const std::function<bool(size_t)>& kept) {
    const Submodel candidate = best().cut(outputs, kept, values_);
    const bool is_new = candidate.steps.size() < best().steps.size() || outputs != best().outputs;
    return is_new && !candidate.steps.empty() && reducer_.attempt(candidate);
  }

  /// A fault may need several, as when a tensor is both an output and an operand.
  void drop_outputs() {
    const Reading* bad = reducer_.outcome().judgement.first_bad_output();
    if (bad != nullptr && attempt({std::string(bad->tensor)}, keep_all)) return;
    for (const std::string& name : Names(best().outputs)) {
      Names others = best().outputs;
      std::erase(others, name);
      attempt(others, keep_all);
    }
  }

  bool is_constant(const Step& step) const {
    return std::ranges::any_of(step.writes,
                               [&](const auto& name) { return values_.weights.contains(name); });
  }

  void drop_constants() {
    attempt(best().outputs, [&](size_t step) { return !is_constant(best().steps[step]); });
  }

  /// Bisects over the model's beginnings. One that is right clears all the steps in it.
  void find_last_step() {
    std::set<std::string> cleared;
    while (!reducer_.is_spent()) {
      std::vector<Names> ends;
      for (size_t step = 0; step + 1 < best().steps.size(); ++step) {
        for (const std::string& name : best().steps[step].writes) {
          const bool is_tensor = values_.inputs.contains(name) || values_.weights.contains(name);
          if (is_tensor && !cleared.contains(name) && is_read(best(), name)) ends.push_back({name});
        }
      }
      if (ends.empty()) return;
      const Names& middle = ends[(ends.size() - 1) / 2];
      if (attempt(middle, keep_all)) continue;
      cleared.insert(middle[0]);
      for (const Step& step : best().cut(middle, keep_all, values_).steps) {
        if (std::ranges::count(step.writes, middle[0]) > 0) continue;
        cleared.insert(step.writes.begin(), step.writes.end());
      }
    }
  }

  /// Most faults are in one node, or in the few that were fused with it.
  void find_first_step() {
    const std::vector<Step>& steps = best().steps;
    std::map<std::string, size_t> depths{{best().outputs[0], 0}};
    std::vector<size_t> step_depths(steps.size(), steps.size());
    for (size_t step = steps.size(); step-- > 0;) {
      for (const std::string& name : steps[step].writes) {
        if (depths.contains(name)) step_depths[step] = std::min(step_depths[step], depths[name]);
      }
      for (const std::string& name : steps[step].reads) {
        size_t& depth = depths.emplace(name, steps.size()).first->second;
        depth = std::min(depth, step_depths[step] + 1);
      }
    }
    for (size_t reach = 1; reach < step_depths.size(); reach *= 2) {
      if (attempt(best().outputs, [&](size_t step) { return step_depths[step] < reach; })) return;
    }
  }

  /// With several outputs, a step that goes takes its own along, and what it alone read takes their
  /// place.
  Names outputs_without(size_t first, size_t end) const {
    if (best().outputs.size() == 1) return best().outputs;
    Names outputs = best().outputs;
    for (size_t step = end; step-- > first;) {
      const Step& gone = best().steps[step];
      const auto was_output = [&](const auto& name) { return std::erase(outputs, name) > 0; };
      if (std::ranges::count_if(gone.writes, was_output) == 0) continue;
      for (const std::string& name : gone.reads) {
        const bool is_computed = values_.inputs.contains(name) && !best().inputs.contains(name);
        if (is_computed && std::ranges::count(outputs, name) == 0) outputs.push_back(name);
      }
    }
    return outputs;
  }

  void remove_chunks(size_t chunk) {
    for (size_t first = 0; first < best().steps.size() && !reducer_.is_spent();) {
      const size_t end = std::min(first + chunk, best().steps.size());
      const size_t before = best().steps.size();
      attempt(outputs_without(first, end),
              [&](size_t step) { return step < first || step >= end; });
      // Earlier steps may have gone with it. What was tried before costs no call again.
      first = best().steps.size() < before ? 0 : end;
    }
  }

  FaultReducer& reducer_;
  Submodel values_;
};

}  // namespace

void shrink_nodes(FaultReducer& reducer) {
  NodeShrinker(reducer).run();
}

}  // namespace veritune::diagnose
