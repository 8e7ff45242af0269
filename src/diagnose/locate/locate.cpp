#include "diagnose/locate/locate.h"

#include <algorithm>

#include "diagnose/reduce/shrink.h"
#include "support/cancellation.h"
#include "support/log.h"
#include "support/text.h"

namespace veritune::diagnose {
namespace {

constexpr int64_t most_calls_for_fault = 40;
constexpr size_t most_faults = 4;

struct Fault {
  Submodel part;
  Judgement judgement;  ///< of that part
  bool is_least;
};

bool has_step(const Submodel& submodel, const Step& step) {
  return std::ranges::count(submodel.steps, step.writes, &Step::writes) > 0;
}

/// The reference stands in for a part, and what went into that part becomes an output.
Submodel bypassing(const Submodel& whole, const Submodel& part) {
  const Submodel values = whole.values();
  std::vector<std::string> outputs = whole.outputs;
  for (const auto& [name, tensor] : part.inputs) {
    const bool is_new = std::ranges::count(outputs, name) == 0;
    if (is_new && !whole.inputs.contains(name)) outputs.push_back(name);
  }
  for (const Step& step : part.steps) {
    for (const std::string& name : step.writes) std::erase(outputs, name);
  }
  return whole.cut(outputs, [&](size_t i) { return !has_step(part, whole.steps[i]); }, values);
}

class Search {
 public:
  explicit Search(const Runner& runner) : observe_(observer_of(runner)) {}

  /// Says what it has found in the judgement.
  void run(const Submodel& whole, Judgement& judgement) {
    FaultReducer first = follow_fault(whole, {judgement});
    if (faults_.empty()) {
      judgement.evidence.push_back(fmt::format("None of {} parts of the model shows it.", calls_));
    } else {
      if (judgement.verdict == Verdict::wrong) find_others(whole);
      describe(whole, judgement);
    }
    for (const Step& step : whole.steps) {
      const auto found =
          std::ranges::find_first_of(first.readings(), step.writes, {}, &Reading::tensor);
      if (found != first.readings().end()) judgement.layers.push_back(*found);
    }
  }

 private:
  FaultReducer follow_fault(const Submodel& region, const RunOutcome& outcome) {
    FaultReducer reducer(region, outcome, observe_, most_calls_for_fault);
    shrink_nodes(reducer);
    calls_ += reducer.calls();
    const size_t left = reducer.best().steps.size();
    if (left < region.steps.size() || left <= 3) {
      faults_.push_back({reducer.best(), reducer.outcome().judgement, !reducer.is_spent()});
    }
    return reducer;
  }

  void find_others(Submodel region) {
    const WarningScope quiet([](const std::string&) {});
    for (size_t known = 1; known == faults_.size() && known < most_faults; ++known) {
      const size_t before = region.steps.size();
      region = bypassing(region, faults_.back().part);
      if (region.steps.size() == before) return;
      stop_if_cancelled();
      calls_ += region.steps.empty() ? 0 : 1;
      const RunOutcome rest =
          region.steps.empty() ? RunOutcome() : observe_(region.model(), region.inputs, false);
      is_rest_correct_ = rest.judgement.verdict == Verdict::correct;
      if (rest.judgement.verdict == Verdict::wrong) follow_fault(region, rest);
    }
  }

  void describe(const Submodel& whole, Judgement& judgement) {
    std::ranges::stable_sort(faults_, {}, [&](const Fault& it) {
      return std::ranges::find(whole.steps, it.part.steps.back().writes, &Step::writes);
    });
    for (const auto& [part, local, is_least] : faults_) {
      std::vector<std::string> nodes;
      for (const Step& step : part.steps) nodes.push_back(step.label);
      std::ranges::copy(nodes, std::back_inserter(judgement.faulty_nodes));
      judgement.evidence.push_back(fmt::format(
          "Cutting the model leaves {}{}.", span_of(nodes),
          nodes.size() > 1 && is_least ? "; it needs them together, as a fault in a fusion does"
                                       : ""));
      const Reading* bad = local.first_bad_output();
      if (bad != nullptr) judgement.evidence.push_back(statement_of(*bad, true));
      if (judgement.tensor) continue;
      judgement.tensor = bad != nullptr ? bad->tensor : part.outputs.front();
      if (bad == nullptr) continue;
      judgement.summary = fmt::format("{} computes {} wrongly", span_of(nodes), quote(bad->tensor));
      judgement.next_step = "`veritune reduce` with this runner shrinks the model to a bug report.";
      judgement.mapped_tensor = local.mapped_tensor;
      judgement.maps = local.maps;
    }
    if (calls_ == 0) return;
    judgement.evidence.push_back(
        fmt::format("That took {} of the runner{}.", counted(calls_, "more run"),
                    is_rest_correct_ ? ", and the rest of the model is correct" : ""));
  }

  Observer observe_;
  std::vector<Fault> faults_;
  int64_t calls_ = 0;
  bool is_rest_correct_ = false;
};

}  // namespace

void locate(const Model& model, const NamedTensors& inputs, const Runner& runner,
            Judgement& judgement) {
  if (judgement.verdict == Verdict::crash && failure_on_any_model(runner)) {
    judgement.evidence.emplace_back("It fails on a lone Relu too, so the model is not the cause.");
    judgement.next_step = "Check the runner by hand.";
    return;
  }
  try {
    Search(runner).run(whole_of(model, inputs), judgement);
  } catch (const InputError& error) {
    judgement.evidence.push_back(fmt::format("It is not located: {}.", error.what()));
  } catch (const UnsupportedError& error) {
    judgement.evidence.push_back(fmt::format("It is not located: {}.", error.what()));
  }
}

}  // namespace veritune::diagnose
