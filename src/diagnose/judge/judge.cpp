#include "diagnose/judge/judge.h"

#include <algorithm>

#include "diagnose/causes/causes.h"
#include "diagnose/findings/pattern.h"
#include "diagnose/findings/remarks.h"
#include "support/os/parallel.h"
#include "support/text.h"

namespace veritune::diagnose {
namespace {

/// The model's nodes between a value and the graph's inputs.
std::vector<std::string> nodes_before(const Graph& graph, ValueId last) {
  std::set<ValueId> seen;
  for (std::vector pending{last}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if ((value != last && graph.is_constant(value)) || !seen.insert(value).second) continue;
    pending.insert(pending.end(), graph[value].operands.begin(), graph[value].operands.end());
  }
  std::vector<std::string> nodes;
  for (const ValueId value : seen) {
    const Node& node = graph[value];
    if (node.is<Input>() || (node.name.empty() && value != last)) continue;
    const std::string label = node.origin.empty() ? quote(node.name) : node.origin;
    if (nodes.empty() || nodes.back() != label) nodes.push_back(label);
  }
  return nodes;
}

void set_distance(Reading& reading, const Distance& distance) {
  reading.error = distance.error;
  reading.severity = distance.severity;
}

class Judge {
 public:
  Judge(Oracle& oracle, const NamedTensors& result, Standpoint standpoint)
      : oracle_(oracle), result_(result), standpoint_(standpoint) {}

  Judgement run() {
    readings_.resize(oracle_.model().outputs().size());
    parallel_for(readings_.size(), [&](size_t output) { read(output); });
    for (size_t output = 0; output < readings_.size(); ++output) {
      const Reading& reading = readings_[output];
      if (reading.verdict == Verdict::wrong && !reading.is_misshapen) {
        departures_.emplace(output, result_.at(reading.tensor));
      }
    }
    for (const auto& [output, actual] : departures_) departing_.emplace(output, actual);
    explain();
    const bool is_unexplained =
        std::ranges::count(readings_, Verdict::wrong, &Reading::verdict) > 0;
    if (is_unexplained) accuse();
    describe();
    return judgement_;
  }

 private:
  void read(size_t output) {
    const auto& [name, value] = oracle_.model().outputs()[output];
    const Tolerance& tolerance = oracle_.tolerance(output);
    Reading& reading =
        readings_[output] = {name, tolerance.right().shape(), nodes_before(oracle_.model(), value)};
    reading.noise = tolerance.noise();
    reading.allowed = tolerance.allowed();
    const auto found = result_.find(name);
    if (found == result_.end() || found->second.shape() != reading.shape) {
      constexpr double endless = std::numeric_limits<double>::infinity();
      set_distance(reading, {endless, endless});
      reading.is_misshapen = true;
      reading.is_missing = found == result_.end();
      reading.pattern.description =
          reading.is_missing
              ? "it is missing"
              : fmt::format("its shape is {}, not {}", to_string(found->second.shape()),
                            to_string(reading.shape));
    } else {
      set_distance(reading, tolerance.distance(found->second));
    }
    if (reading.severity > 1) reading.verdict = Verdict::wrong;
  }

  void take(const Explanation& explanation) {
    for (const size_t output : explanation.explained) {
      readings_[output].verdict = explanation.finding.verdict;
      departures_.erase(output);
    }
    std::ranges::copy(explanation.finding.evidence, std::back_inserter(evidence_));
    if (!explanation.explained.empty() && explanation.finding.verdict > judgement_.verdict) {
      judgement_ = explanation.finding;
    }
  }

  /// A result that holds the model's inputs shows what the runtime got.
  Explanation by_inputs_held() const {
    Explanation explanation;
    for (const auto& [output, actual] : departures_) {
      const auto& [name, value] = oracle_.model().outputs()[output];
      if (standpoint_ != Standpoint::own_operands || !oracle_.model()[value].is<Input>()) continue;
      explanation.explained.insert(output);
      explanation.finding = {
          .verdict = Verdict::different_input,
          .cause = "held-input",
          .tensor = name,
          .summary = fmt::format("it holds another {} than the one that was given", quote(name)),
          .next_step = "Give both sides the same inputs."};
    }
    return explanation;
  }

  void try_other_inputs() {
    if (departures_.empty() || standpoint_ != Standpoint::inputs ||
        std::ranges::any_of(readings_, &Reading::is_misshapen)) {
      return;
    }
    Run outputs;
    for (const Reading& reading : readings_) outputs.push_back(result_.at(reading.tensor));
    take(by_other_inputs(oracle_, departures_, outputs));
  }

  /// The causes that must match closely come before the one that is told by statistics.
  void explain() {
    take(by_inputs_held());
    if (!departures_.empty()) take(by_undefined_behavior(oracle_, departures_));
    for (const auto& [output, actual] : departures_) departing_[output] = actual;
    const bool seeks_causes = standpoint_ != Standpoint::probe;
    if (seeks_causes && !departures_.empty()) take(by_saturation(oracle_, departures_));
    if (!departures_.empty()) take(by_near_ties(oracle_, departures_));
    try_other_inputs();
    if (seeks_causes && !departures_.empty()) take(by_precision(oracle_, departures_));
  }

  void accuse() {
    std::vector<const Reading*> faulty;
    for (const Reading& reading : readings_) {
      if (reading.verdict == Verdict::wrong) faulty.push_back(&reading);
    }
    const Reading& first = *faulty.front();
    judgement_ = {
        .verdict = Verdict::wrong,
        .summary = fmt::format("{} is not what the model computes", quote(first.tensor)),
        .next_step = "`veritune reduce` with a runner shrinks the model to a bug report."};
    if (standpoint_ != Standpoint::own_operands && first.nodes.size() != 1) {
      judgement_.next_step =
          "To find the node, add intermediate tensors to the result, or give a --runner. " +
          judgement_.next_step;
      return;
    }
    judgement_.tensor = first.tensor;
    for (const Reading* reading : faulty) {
      const std::vector<std::string>& nodes = reading->nodes;
      if (nodes.empty() || (nodes.size() > 1 && standpoint_ != Standpoint::own_operands)) continue;
      const std::string label = span_of(nodes);
      if (std::ranges::count(judgement_.faulty_nodes, label) == 0) {
        judgement_.faulty_nodes.push_back(label);
      }
    }
    if (first.nodes.empty()) return;
    judgement_.summary =
        fmt::format("{} computes {} wrongly", span_of(first.nodes), quote(first.tensor));
  }

  void describe() {
    constexpr size_t most_described = 8;
    std::vector<std::string>& evidence = judgement_.evidence = {};
    size_t described = 0;
    for (size_t output = 0; output < readings_.size(); ++output) {
      Reading& reading = readings_[output];
      const bool is_culprit = reading.verdict == judgement_.verdict;
      if (reading.verdict == Verdict::correct ||
          (!is_culprit && standpoint_ == Standpoint::own_operands)) {
        continue;
      }
      // A precision touches every layer alike, whereas each fault deserves its own words.
      const bool is_wrong = reading.verdict == Verdict::wrong;
      if (described++ >= (is_wrong ? most_described : 1) && !is_wrong) continue;
      if (!reading.is_misshapen) add_pattern(output);
      if (described > most_described) continue;
      evidence.push_back(statement_of(reading, standpoint_ == Standpoint::own_operands));
    }
    if (judgement_.verdict == Verdict::correct && !readings_.empty()) {
      judgement_.summary = "it is within the model's own rounding noise";
      evidence.push_back(statement_of(std::ranges::max(readings_, {}, &Reading::severity)));
      const auto remark =
          standpoint_ == Standpoint::inputs ? remark_on_undefined(oracle_) : std::nullopt;
      if (remark) evidence.push_back(*remark);
    }
    std::ranges::copy(evidence_, std::back_inserter(evidence));
    std::ranges::copy(
        remarks_on(oracle_, result_, readings_, standpoint_ == Standpoint::own_operands),
        std::back_inserter(evidence));
    judgement_.outputs = std::move(readings_);
  }

  void add_pattern(size_t output) {
    Reading& reading = readings_[output];
    const Tolerance& tolerance = oracle_.tolerance(output);
    reading.pattern = pattern_of(tolerance, departing_.at(output));
    if (!judgement_.maps.empty() || reading.verdict != judgement_.verdict) return;
    judgement_.mapped_tensor = reading.tensor;
    judgement_.maps = heat_maps_of(tolerance, departing_.at(output));
  }

  Oracle& oracle_;
  const NamedTensors& result_;
  Standpoint standpoint_;
  std::vector<Reading> readings_;
  Departures departures_;  ///< that nothing has explained yet
  Departures departing_;   ///< all, less the undefined elements of those that depart elsewhere too
  std::vector<std::string> evidence_;
  Judgement judgement_;
};

}  // namespace

Judgement judge_outputs(Oracle& oracle, const NamedTensors& result, Standpoint standpoint) {
  return Judge(oracle, result, standpoint).run();
}

}  // namespace veritune::diagnose
