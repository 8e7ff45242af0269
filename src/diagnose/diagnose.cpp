#include "diagnose/diagnose.h"

#include <algorithm>

#include "diagnose/blame.h"
#include "diagnose/case.h"
#include "diagnose/judge.h"
#include "diagnose/shrink.h"
#include "support/log.h"
#include "support/text.h"

namespace veritune::diagnose {
namespace {

constexpr int64_t most_locating_calls = 40;

std::string some_of(std::vector<std::string> names) {
  constexpr size_t most = 5;
  const size_t count = names.size();
  names.resize(std::min(count, most));
  return join(names, ", ", quote) + (count > most ? fmt::format(" and {} more", count - most) : "");
}

/// A name that is mistyped must not pass for a result that was judged.
void require_outputs(const std::string& label, const NamedTensors& result, const Case& subject) {
  std::vector<std::string> missing;
  std::vector<std::string> unknown;
  for (const auto& [name, value] : subject.graph().outputs()) {
    if (!result.contains(name)) missing.push_back(name);
  }
  for (const auto& [name, tensor] : result) {
    if (!subject.has_tensor(name)) unknown.push_back(name);
  }
  if (!missing.empty()) {
    throw InputError("the result {} lacks the model's output {}{}", quote(label), some_of(missing),
                     unknown.empty() ? "" : "; the model has no " + some_of(unknown));
  }
  if (!unknown.empty()) {
    warn(fmt::format("the result {} holds {}, which the model does not have; it is not judged",
                     quote(label), some_of(unknown)));
  }
}

void add_location(const Pursuit& pursuit, const Excerpt& whole, Judgement& judgement) {
  const Excerpt& part = pursuit.best();
  const Judgement& local = pursuit.sighting().judgement;
  for (const Step& step : whole.steps) {
    const auto found =
        std::ranges::find_first_of(pursuit.readings(), step.writes, {}, &Reading::tensor);
    if (found != pursuit.readings().end()) judgement.layers.push_back(*found);
  }
  if (part.steps.size() == whole.steps.size() && part.steps.size() > 3) {
    judgement.evidence.push_back(
        fmt::format("None of {} parts of the model shows it.", pursuit.calls()));
    return;
  }
  std::vector<std::string> nodes;
  for (const Step& step : part.steps) nodes.push_back(step.label);
  const Reading* bad = local.first_bad_output();
  judgement.tensor = bad != nullptr ? bad->tensor : part.outputs.front();
  judgement.faulty_nodes = nodes;
  judgement.evidence.push_back(fmt::format(
      "Cutting the model, in {} of the runner, leaves {}{}.", counted(pursuit.calls(), "more run"),
      join(nodes.size() <= 8 ? nodes : std::vector{span_of(nodes)}, " + "),
      nodes.size() == 1 || pursuit.is_spent()
          ? ""
          : "; it needs them together, as a fault in a fusion does"));
  if (bad == nullptr) return;
  judgement.summary = fmt::format("{} computes {} wrongly", span_of(nodes), quote(bad->tensor));
  judgement.evidence.push_back(statement_of(*bad, true));
  judgement.next_step = "`veritune reduce` with this runner shrinks the model to a bug report.";
  judgement.mapped_tensor = local.mapped_tensor;
  judgement.maps = local.maps;
}

void locate(const Model& model, const NamedTensors& inputs, const Runner& runner,
            const std::function<void()>& checkpoint, Judgement& judgement) {
  try {
    const Excerpt whole = whole_of(model, inputs);
    Pursuit pursuit(whole, {judgement}, observer_of(runner), most_locating_calls);
    pursuit.before_call = checkpoint;
    shrink_nodes(pursuit);
    // A runner that cannot start fails on any model.
    const Excerpt& part = pursuit.best();
    if (judgement.verdict == Verdict::crash && pursuit.calls() > 0 &&
        !pursuit.has_seen_a_result()) {
      judgement.evidence.push_back(
          fmt::format("It fails on each of {} of the model too, down to {}.",
                      counted(pursuit.calls(), "part"), part.steps.back().label));
    } else {
      add_location(pursuit, whole, judgement);
    }
  } catch (const InputError& error) {
    judgement.evidence.push_back(fmt::format("It is not located: {}.", error.what()));
  } catch (const UnsupportedError& error) {
    judgement.evidence.push_back(fmt::format("It is not located: {}.", error.what()));
  }
}

Judgement judge_runner(const Model& model, const NamedTensors& inputs, Case& subject,
                       const Runner& runner, const std::function<void()>& checkpoint) {
  const Outcome outcome = runner.run(model, inputs);
  const auto* result = std::get_if<NamedTensors>(&outcome);
  Judgement judgement =
      result != nullptr
          ? subject.judge(named_as_outputs(*result, output_signature(subject.graph())))
          : judgement_of(std::get<Failure>(outcome));
  if (runner.own && judgement.verdict == Verdict::wrong) {
    const Blame blame = blame_compiler(subject, model.graph_for(inputs), *runner.own);
    judgement.cause = blame.culprit;
    judgement.summary += "; the fault is in " + blame.culprit;
    judgement.evidence.push_back(blame.evidence);
    judgement.next_step = fmt::format(
        "This is a bug in Veritune or in a driver. `veritune reduce --runner {}` shrinks it to a "
        "bug report.",
        runner.own->target);
  } else if ((judgement.verdict == Verdict::wrong || judgement.verdict == Verdict::crash) &&
             !judgement.tensor && runner.takes_any_model && !runner.own) {
    locate(model, inputs, runner, checkpoint, judgement);
  }
  return judgement;
}

}  // namespace

bool Diagnosis::is_all_correct() const {
  return std::ranges::all_of(results,
                             [](const auto& it) { return it.second.verdict == Verdict::correct; });
}

Diagnosis diagnose(const Model& model, const NamedTensors& given,
                   const std::vector<Suspect>& suspects, const std::function<void()>& checkpoint) {
  if (suspects.empty()) throw InputError("there is nothing to judge; give a result or a runner");
  for (const Suspect& suspect : suspects) {
    if (std::ranges::count(suspects, suspect.label, &Suspect::label) > 1) {
      throw InputError("two results are labelled {}", quote(suspect.label));
    }
  }
  const NamedTensors inputs = admitted(model.inputs(), given);
  Case subject = Case::of(model, inputs);
  std::map<std::string, NamedTensors> results;
  for (const auto& [label, source] : suspects) {
    if (const auto* result = std::get_if<NamedTensors>(&source)) {
      results[label] = named_as_outputs(*result, output_signature(subject.graph()));
      require_outputs(label, results[label], subject);
    }
  }
  Diagnosis diagnosis;
  for (const auto& [label, source] : suspects) {
    checkpoint();
    const auto* runner = std::get_if<Runner>(&source);
    diagnosis.results.emplace_back(
        label, runner != nullptr ? judge_runner(model, inputs, subject, *runner, checkpoint)
                                 : subject.judge(results.at(label)));
  }
  return diagnosis;
}

}  // namespace veritune::diagnose
