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
  return apply(Function::bit_or, std::array{first, second}, shape);
}

/// A reduction's result has all the marks that its operand has anywhere, if any term has one.
Marks through_reduction(const Evaluated& it, size_t operand, const Marks& marks) {
  const Node& node = it.node();
  const Reduce any{Function::max, reduced_extents(node), access_of(it.graph, node, operand)};
  const Tensor is_marked = cast(reduce(any, marks, node.shape()), DType::boolean);
  return apply(Function::select,
               std::array{is_marked, Tensor::of<uint64_t>({}, {union_of(marks)}), unmarked({})},
               node.shape());
}

Marks carried_through(const Evaluated& it, std::vector<Marks> marks, uint64_t all) {
  Node node = it.node();
  const Shape shape = node.shape();
  node.type.dtype = DType::uint64;
  if (node.applies(Function::select) || node.is<Gather>()) {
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

Shape coordinates_of(int64_t position, const Shape& shape) {
  Shape coordinates = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    coordinates[axis] = position / coordinates[axis] % shape[axis];
  }
  return coordinates;
}

class Tracker {
 public:
  Tracker(const Graph& model, std::span<const Tensor> inputs) : model_(model) {
    evaluate(model, inputs, Mode::wide, [&](const Evaluated& it) {
      if (&it.graph == &model && rounding_may_decide(model, it.node())) wide_[it.value] = it.result;
      return it.result;
    });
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
        const auto marks = marks_.find({&model_, value});
        if (marks != marks_.end() && (union_of(marks->second) & bit_of(number)) != 0) {
          hazard.outputs.push_back(name);
        }
      }
    }
    return listed;
  }

 private:
  using Place = std::pair<const Graph*, ValueId>;

  static uint64_t bit_of(size_t number) { return uint64_t{1} << (number % 64); }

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
           : node.name.empty()  ? fmt::format("%{}", it.value)
                                : quote(node.name),
           std::string(source.what),
           coordinates_of(std::ranges::find(flags, true) - flags.begin(), node.shape())});
    }
    hazards_[entry->second].count += std::ranges::count(flags, true);
    const uint64_t bit = bit_of(entry->second);
    if (source.ends_when_finite) overflows_ |= bit;
    const Marks own = apply(Function::select,
                            std::array{source.flags, Tensor::of<uint64_t>({}, {bit}), unmarked({})},
                            marks.shape());
    marks = either(marks, own, marks.shape());
  }

  void visit(const Evaluated& it) {
    const Shape& shape = it.node().shape();
    std::optional<Marks> marks = inherited(it);
    const auto wide = &it.graph == &model_ ? wide_.extract(it.value) : decltype(wide_)::node_type();
    // After one such difference, all that follows differs too.
    for (const HazardSource& source :
         sources_in(it, wide && !marks ? std::optional(wide.mapped()) : std::nullopt)) {
      if (std::ranges::count(source.flags.elements<bool>(), true) == 0) continue;
      if (!marks) marks = unmarked(shape);
      add(it, source, *marks);
    }
    marks_.erase({&it.graph, it.value});
    if (!marks) return;
    const Marks own = Tensor::from_bytes(marks->type(), marks->bytes());
    const std::span<uint64_t> bits = own.elements<uint64_t>();
    for (int64_t i = 0; (overflows_ != 0) && i < own.size(); ++i) {
      if ((bits[i] & overflows_) != 0 && std::isfinite(it.result.at(i))) bits[i] &= ~overflows_;
    }
    const uint64_t all = union_of(own);
    if (all != 0) marks_[{&it.graph, it.value}] = own;
    const bool is_output = std::ranges::count(it.graph.outputs(), it.value, &Output::value) > 0;
    if (is_output) leaving_[&it.graph] |= all;
    if (is_output || !it.node().name.empty()) surfaced_ |= all;
  }

  const Graph& model_;
  std::map<ValueId, Tensor> wide_;
  std::map<Place, Marks> marks_;
  std::map<const Graph*, uint64_t> leaving_;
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
  return Tracker(graph, inputs).hazards();
}

}  // namespace veritune::reference
