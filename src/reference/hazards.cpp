#include "reference/hazards.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "reference/elementwise.h"
#include "reference/hazard_sources.h"
#include "reference/indexing.h"
#include "support/text.h"

namespace veritune::reference {
namespace {

/// A uint64 for each element, with a bit for each hazard that has touched it. Hazards 64 apart
/// share one.
using Marks = Tensor;

Marks unmarked(const Shape& shape) {
  return Tensor::filled({DType::uint64, shape}, 0);
}

uint64_t union_of(const Marks& marks) {
  uint64_t all = 0;
  for (const uint64_t mark : marks.elements<uint64_t>()) all |= mark;
  return all;
}

Marks either(const Marks& first, const Marks& second, const Shape& shape) {
  return apply(ScalarOp::bit_or, std::array{first, second}, shape);
}

/// A reduction's result has all the marks that its operand has anywhere, if any term has one.
Marks through_reduction(const Evaluated& it, size_t operand, const Marks& marks) {
  const Node& node = it.node();
  const Reduce any{ScalarOp::max, reduced_extents(node), access_of(it.graph, node, operand)};
  const Tensor is_marked = cast(reduce(any, marks, node.shape()), DType::boolean);
  return apply(ScalarOp::select,
               std::array{is_marked, Tensor::of<uint64_t>({}, {union_of(marks)}), unmarked({})},
               node.shape());
}

Marks carried_through(const Evaluated& it, std::vector<Marks> marks, uint64_t all) {
  Node node = it.node();
  const Shape shape = node.shape();
  node.type.dtype = DType::uint64;
  if (node.applies(ScalarOp::select) || node.is<Gather>()) {
    const size_t chooser = node.is<Gather>() ? 1 : 0;
    const Marks own = std::exchange(marks[chooser], it.operands[chooser]);
    return either(evaluate_node(node, marks, Mode::typed), own, shape);
  }
  if (auto* view = std::get_if<View>(&node.operation)) view->fill = 0;
  if (node.is<View>() || node.is<Reshape>() || node.is<Concat>()) {
    return evaluate_node(node, marks, Mode::typed);
  }
  if (!node.is<Elementwise>() && !node.reduces()) return Tensor::filled(shape, Scalar::of(all));
  Marks result = unmarked(shape);
  for (size_t i = 0; i < marks.size(); ++i) {
    result = either(result, node.reduces() ? through_reduction(it, i, marks[i]) : marks[i], shape);
  }
  return result;
}

class Tracker {
 public:
  enum class Kinds : uint8_t { all, undefined };

  Tracker(const Graph& model, std::span<const Tensor> inputs, Kinds kinds)
      : model_(model), kinds_(kinds) {
    if (kinds == Kinds::all) run_wide(inputs);
    evaluate(model, inputs, Mode::typed, [&](const Evaluated& it) {
      visit(it);
      return it.result;
    });
  }

  std::vector<Hazard> hazards() const {
    std::vector<Hazard> listed;
    for (size_t number = 0; number < hazards_.size(); ++number) {
      if ((surfaced_ & bit_of(number)) == 0) continue;
      Hazard& hazard = listed.emplace_back(hazards_[number]);
      for (const auto& [name, value] : model_.outputs()) {
        if (in_outputs_.contains(value) && (in_outputs_.at(value) & bit_of(number)) != 0) {
          hazard.outputs.push_back(name);
        }
      }
    }
    return listed;
  }

  NamedTensors output_marks() const {
    NamedTensors marks;
    for (const auto& [name, value] : model_.outputs()) {
      if (const auto found = marks_.find({&model_, value}); found != marks_.end()) {
        marks.emplace(name, found->second);
      }
    }
    return marks;
  }

 private:
  using Place = std::pair<const Graph*, ValueId>;

  static uint64_t bit_of(size_t number) { return uint64_t{1} << (number % 64); }

  /// If it does not get through, it tells what it has seen.
  void run_wide(std::span<const Tensor> inputs) {
    evaluate_within(
        step_allowance(model_, inputs), model_, inputs, Mode::wide, [&](const Evaluated& it) {
          if (&it.graph == &model_ && (is_output(it) || rounding_may_decide(model_, it.node()))) {
            wide_[it.value] = it.result;
          }
          return it.result;
        });
  }

  static bool is_output(const Evaluated& it) {
    return std::ranges::count(it.graph.outputs(), it.value, &Output::value) > 0;
  }

  /// An overflow does not show in a finite element, unless that is far from its float64 value.
  Marks shown(const Marks& marks, const Tensor& result, const std::optional<Tensor>& wide) const {
    if (overflows_ == 0) return marks;
    const Marks own = Tensor::from_bytes(marks.type(), marks.bytes());
    const std::span<uint64_t> bits = own.elements<uint64_t>();
    for (int64_t i = 0; i < own.size(); ++i) {
      if ((bits[i] & overflows_) == 0 || !std::isfinite(result.at(i))) continue;
      const double right = wide ? wide->at(i) : result.at(i);
      if (std::abs(result.at(i) - right) <= 0.01 * std::abs(right) + 1e-30) bits[i] &= ~overflows_;
    }
    return own;
  }

  /// All that a loop's body has marked on any trip, it passes on to all its results.
  std::optional<Marks> inherited(const Evaluated& it) {
    const Node& node = it.node();
    uint64_t all = node.is<Repeat>() ? leaving_[node.as<Repeat>()->body.get()] : 0;
    for (const ValueId operand : node.operands) {
      if (const auto found = marks_.find({&it.graph, operand}); found != marks_.end()) {
        all |= union_of(found->second);
      }
    }
    if (all == 0) return std::nullopt;
    std::vector<Marks> marks;
    for (const ValueId operand : node.operands) {
      const auto found = marks_.find({&it.graph, operand});
      marks.push_back(found != marks_.end() ? found->second : unmarked(it.graph[operand].shape()));
    }
    return carried_through(it, marks, all);
  }

  void add(const Evaluated& it, const HazardSource& source, Marks& marks) {
    const std::span<bool> flags = source.flags.elements<bool>();
    const auto [entry, is_new] =
        numbers_.emplace(std::tuple(&it.graph, it.value, source.what), hazards_.size());
    if (is_new) {
      const Node& node = it.node();
      hazards_.push_back(
          {!node.origin.empty() ? node.origin
           : node.name.empty()  ? "an unnamed " + to_string(node.type)
                                : quote(node.name),
           std::string(source.what),
           coordinates_of(std::ranges::find(flags, true) - flags.begin(), node.shape())});
      hazards_.back().mark = bit_of(entry->second);
    }
    hazards_[entry->second].count += std::ranges::count(flags, true);
    const uint64_t bit = bit_of(entry->second);
    if (source.ends_when_finite) overflows_ |= bit;
    const Marks own = apply(ScalarOp::select,
                            std::array{source.flags, Tensor::of<uint64_t>({}, {bit}), unmarked({})},
                            marks.shape());
    marks = either(marks, own, marks.shape());
  }

  void name_tensor(const Evaluated& it, uint64_t marks) {
    const auto output = std::ranges::find(model_.outputs(), it.value, &Output::value);
    for (Hazard& hazard : hazards_) {
      if ((hazard.mark & marks) == 0 || !hazard.tensor.empty()) continue;
      hazard.tensor = it.node().name.empty() ? output->name : it.node().name;
    }
  }

  void visit(const Evaluated& it) {
    const Shape& shape = it.node().shape();
    std::optional<Marks> marks = inherited(it);
    std::optional<Tensor> wide;
    if (&it.graph == &model_ && wide_.contains(it.value)) wide = wide_.extract(it.value).mapped();
    // After one such difference, all that follows differs too.
    const bool compares = rounding_may_decide(it.graph, it.node()) &&
                          (!marks || (union_of(*marks) & ~overflows_) == 0);
    for (const HazardSource& source : sources_in(it, compares ? wide : std::nullopt)) {
      if (kinds_ == Kinds::undefined && !source.is_undefined) continue;
      if (std::ranges::count(source.flags.elements<bool>(), true) == 0) continue;
      if (!marks) marks = unmarked(shape);
      add(it, source, *marks);
    }
    marks_.erase({&it.graph, it.value});
    if (!marks) return;
    if (union_of(*marks) != 0) marks_[{&it.graph, it.value}] = *marks;
    if (!is_output(it) && it.node().name.empty()) return;
    const uint64_t all = union_of(shown(*marks, it.result, is_output(it) ? wide : std::nullopt));
    surfaced_ |= all;
    if (&it.graph == &model_) name_tensor(it, all);
    if (is_output(it)) leaving_[&it.graph] |= all;
    if (is_output(it) && &it.graph == &model_) in_outputs_[it.value] = all;
  }

  const Graph& model_;
  Kinds kinds_;
  std::map<ValueId, Tensor> wide_;
  std::map<Place, Marks> marks_;
  std::map<const Graph*, uint64_t> leaving_;
  std::map<ValueId, uint64_t> in_outputs_;
  std::map<std::tuple<const Graph*, ValueId, std::string_view>, size_t> numbers_;
  std::vector<Hazard> hazards_;
  uint64_t surfaced_ = 0;  ///< the hazards that have reached a tensor of the model
  uint64_t overflows_ = 0;
};

}  // namespace

std::string to_string(const Hazard& hazard) {
  return fmt::format("{}: {}, first at element {} ({} in all); {}", hazard.node, hazard.what,
                     veritune::to_string(hazard.element), hazard.count,
                     hazard.outputs.empty() ? "it reaches no output"
                                            : "it reaches " + join(hazard.outputs, ", ", quote));
}

std::vector<Hazard> find_hazards(const Graph& graph, std::span<const Tensor> inputs) {
  return Tracker(graph, inputs, Tracker::Kinds::all).hazards();
}

UndefinedTrace trace_undefined(const Graph& graph, std::span<const Tensor> inputs) {
  const Tracker tracker(graph, inputs, Tracker::Kinds::undefined);
  return {tracker.hazards(), tracker.output_marks()};
}

}  // namespace veritune::reference
