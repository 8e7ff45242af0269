#include "check/model/limited_runs.h"

#include <algorithm>

namespace veritune {

LimitedRuns::LimitedRuns(const Graph& model, const std::vector<Tensor>& inputs, bool are_given)
    : model_(model), inputs_(inputs) {
  for (const Graph* graph : graphs_in(model)) {
    for (const Node& node : graph->nodes()) {
      const auto* loop = node.as<Repeat>();
      if (loop && loop->is_conditional && loop->trips > most_open_trips) {
        open_bodies_.push_back(loop->body.get());
      }
    }
  }
  if (!are_given || !may_not_end()) return;
  const auto count_trips = [&](const reference::Evaluated& it) {
    most_trips_ += ends_trip(it) ? 2 : 0;
    return it.result;
  };
  typed_ = reference::evaluate(model, inputs, reference::Mode::typed, count_trips);
}

std::vector<Tensor> LimitedRuns::wide(const reference::Interception& observe) const {
  try {
    return run(reference::Mode::wide, observe);
  } catch (const InputError&) {
    if (typed_) return *typed_;
    throw;
  }
}

std::optional<std::vector<Tensor>> LimitedRuns::disturbed(
    const reference::Interception& disturb) const {
  try {
    return run(reference::Mode::blocked, disturb);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

bool LimitedRuns::ends_trip(const reference::Evaluated& it) const {
  return std::ranges::count(open_bodies_, &it.graph) > 0 && it.value == it.graph.outputs()[0].value;
}

std::vector<Tensor> LimitedRuns::run(reference::Mode mode,
                                     const reference::Interception& intercept) const {
  int64_t trips = 0;
  return reference::evaluate(
      model_, inputs_, mode,
      [&](const reference::Evaluated& it) {
        if (ends_trip(it) && ++trips > most_trips_) {
          throw InputError("one of its loops does not end");
        }
        return intercept(it);
      },
      reference::InPlace::yes);
}

}  // namespace veritune
