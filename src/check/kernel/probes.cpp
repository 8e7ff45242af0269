#include "check/kernel/probes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "check/kernel/bounds.h"
#include "check/kernel/miniature.h"
#include "check/kernel/recipes.h"
#include "device/agent.h"
#include "graph/traits.h"
#include "reference/elementwise.h"
#include "reference/reference.h"
#include "support/arithmetic.h"
#include "support/text.h"
#include "tensor/storage.h"

namespace veritune {
namespace {

/// The operations that the kernel's time is held against the float32 peak with. Matrix units are up
/// to 32 times as fast.
double plain_operations(const Kernel& kernel) {
  return operation_count(kernel) / (has_narrow_factors(kernel) ? 32 : 1);
}

/// For each clamp against a constant, the elements that it has changed in every probe so far.
using Hidden = std::map<ValueId, std::vector<uint8_t>>;

int64_t count_hidden(const Hidden& hidden) {
  int64_t count = 0;
  for (const auto& [clamp, flags] : hidden) count += std::ranges::count(flags, 1);
  return count;
}

void note_open_elements(const Graph& graph, ValueId value, const std::vector<Bounded>& known,
                        Hidden& hidden) {
  const Node& node = graph[value];
  const bool saturates =
      node.applies(ScalarOp::cast) && multiplies_bytes(graph) && is_integer(node.type.dtype);
  const bool clamps = node.applies(ScalarOp::max) || node.applies(ScalarOp::min);
  if (!(saturates || clamps) || !is_float(graph[node.operands[0]].type.dtype)) return;
  const size_t free = clamps && scalar_of(graph[node.operands[0]]) ? 1 : 0;
  if (clamps && !scalar_of(graph[node.operands[1 - free]])) return;
  const Tensor result = reference::cast(known[value].value, DType::float64);
  const std::span<double> before = known[node.operands[free]].value.elements<double>();
  const std::span<double> after = result.elements<double>();
  std::vector<uint8_t>& flags = hidden.try_emplace(value, after.size(), 1).first->second;
  for (size_t i = 0; i < flags.size(); ++i) {
    flags[i] &= (saturates ? std::trunc(before[i]) : before[i]) != after[i] ? 1 : 0;
  }
}

void set_answer(format::ProbeT& probe, const Bounded& result, DType dtype) {
  const Tensor expected = reference::cast(result.value, dtype);
  probe.expected = format::to_vector(expected.bytes());
  if (!result.error) return;
  const std::span<double> errors = result.error->elements<double>();
  const double* wide = dtype == DType::float32 ? result.value.elements<double>().data() : nullptr;
  probe.tolerances.resize(errors.size());
  for (size_t i = 0; i < errors.size(); ++i) {
    const bool rounds = wide != nullptr && std::isfinite(wide[i]);
    const double bound = errors[i] + (rounds ? std::abs(wide[i] - static_cast<float>(wide[i])) : 0);
    // The conversion must not round the bound down.
    probe.tolerances[i] = bound == 0 ? 0 : static_cast<float>(bound * (1 + 0x1p-22) + 0x1p-149);
  }
}

/// Whether it is read only by gathers of whole rows, as an embedding is.
bool is_table(const Graph& graph, ValueId input, const std::vector<ValueId>& users) {
  return std::ranges::all_of(users, [&](ValueId user) {
    const auto* gather = graph[user].as<Gather>();
    return gather != nullptr && gather->axis == 0 && graph[user].operands[1] != input;
  });
}

/// A probe reads few rows of a large table. The rest are never made, nor widened.
void generate_rows(const probe::Recipe& recipe, const Tensor& indices, const Tensor& table) {
  const int64_t rows = table.shape()[0];
  for (const int64_t row :
       std::set(indices.elements<int64_t>().begin(), indices.elements<int64_t>().end())) {
    if (row < 0 || row >= rows) continue;
    const int64_t length = table.size() / rows;
    const size_t bytes = table.bytes().size() / rows;
    probe::generate(recipe, table.dtype(), table.size(), {{length}, {1}, row * length},
                    table.bytes().subspan(row * bytes, bytes));
  }
}

/// The terms of a table's zeros are left out, so a NaN reaches only the rows that use it.
Bounded evaluate_with_table(const Node& node, std::vector<Bounded> operands,
                            const Accuracy& accuracy) {
  const Tensor source = reference::held_in(reference::Mode::wide, operands[0].value);
  const Tensor is_nan = reference::apply(ScalarOp::is_nan, std::array{source}, source.shape());
  const Tensor& table = operands[1].value;
  const std::array counted{reference::cast(is_nan, DType::float64),
                           reference::apply(ScalarOp::abs, std::array{table}, table.shape())};
  const Tensor reached = reference::evaluate_node(node, counted, reference::Mode::wide);
  const auto choose = [](const Tensor& flags, double then, const Tensor& otherwise) {
    const std::array choices{flags, Tensor::of<double>({}, {then}), otherwise};
    return reference::apply(ScalarOp::select, choices, otherwise.shape());
  };
  operands[0].value = choose(is_nan, 0, source);
  Bounded result = evaluate_bounded(node, operands, accuracy);
  result.value = choose(reference::cast(reached, DType::boolean), NAN, result.value);
  return result;
}

/// With the same periods as the argument that it is a miniature of.
Tensor made_periodic(const Tensor& data, probe::Periods periods) {
  if (!probe::repeats_anything(periods)) return data;
  for (probe::PeriodicAxis& axis : periods) axis.extent = axis.small_extent;
  Tensor periodic(data.type());
  probe::expand(periods, size_of(data.dtype()), data.bytes(), periodic.bytes());
  return periodic;
}

/// A kernel that is probed at its own size has no periods.
std::shared_ptr<format::ProbeT> make_probe(const Miniature& subject, const ProbePlan& plan,
                                           uint64_t seed, const Accuracy& accuracy,
                                           Hidden& hidden) {
  const Kernel& kernel = subject.kernel;
  const Graph& graph = kernel.graph;
  const std::vector<probe::Recipe> recipes = plan_recipes(kernel, plan, seed);
  auto made = format::make_probe(name_of(plan), {});
  std::ranges::transform(subject.periods, std::back_inserter(made->periods), format::from_periods);
  const std::vector<std::vector<ValueId>> users = users_of(graph);
  std::vector<Bounded> known(graph.size());
  std::map<ValueId, probe::Recipe> tables;
  for (ValueId value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    if (node.is<Input>()) {
      const probe::Recipe& recipe = recipes[made->recipes.size()];
      const probe::Periods periods = format::periods_of(*made, made->recipes.size());
      made->recipes.push_back(format::from_recipe(recipe));
      Tensor data(node.type);
      if (is_table(graph, value, users[value]) && !probe::repeats_anything(periods)) {
        tables.emplace(value, recipe);
        known[value].value = data;
        continue;
      }
      probe::generate(recipe, data.dtype(), data.size(), probe::Packing::none(data.size()),
                      data.bytes());
      data = made_periodic(data, periods);
      const bool is_factor = std::ranges::all_of(
          users[value], [&](ValueId it) { return graph[it].is<Contraction>(); });
      known[value].value = is_factor ? data : reference::held_in(reference::Mode::wide, data);
      continue;
    }
    std::vector<Bounded> operands;
    for (const ValueId operand : node.operands) operands.push_back(known[operand]);
    if (node.is<Gather>() && tables.contains(node.operands[0])) {
      generate_rows(tables.at(node.operands[0]), operands[1].value, operands[0].value);
    }
    known[value] = plan.style == ProbeStyle::nan && table_of(graph, node) != nullptr
                       ? evaluate_with_table(node, operands, accuracy)
                       : evaluate_bounded(node, operands, accuracy);
    note_open_elements(graph, value, known, hidden);
    for (const ValueId operand : node.operands) {
      if (users[operand].back() == value) known[operand] = {};
    }
  }
  set_answer(*made, known[kernel.result()], graph[kernel.result()].type.dtype);
  return made;
}

int64_t count_unjudged(const format::ProbesT& contents) {
  int64_t count = 0;
  for (size_t i = 0; i < contents.probes[0]->tolerances.size(); ++i) {
    const auto judges = [&](const auto& probe) {
      return probe->tolerances.empty() || !std::isinf(probe->tolerances[i]);
    };
    count += std::ranges::any_of(contents.probes, judges) ? 0 : 1;
  }
  return count;
}

/// About how many elements making one probe handles.
double effort_of(const Kernel& kernel) {
  const Graph& graph = kernel.graph;
  const std::vector<std::vector<ValueId>> users = users_of(graph);
  double effort = operation_count(kernel) / 32;
  for (ValueId value = 0; value < graph.size(); ++value) {
    const bool is_skipped = graph[value].is<Input>() && is_table(graph, value, users[value]);
    effort += is_skipped ? 0 : real(element_count(graph[value].shape()));
  }
  return effort;
}

Miniature miniature_or_whole(const Kernel& kernel, double share) {
  return miniature_of(kernel, share).value_or(Miniature{kernel, {}});
}

format::ProbesT describe_buffers(const Kernel& kernel) {
  format::ProbesT contents;
  contents.id = new_agent_id();
  contents.weights = kernel.weights;
  for (const ValueId input : kernel.graph.inputs()) {
    contents.sizes.push_back(element_count(kernel.graph[input].shape()));
    contents.dtypes.push_back(static_cast<uint8_t>(kernel.graph[input].type.dtype));
  }
  contents.dtypes.push_back(static_cast<uint8_t>(kernel.graph[kernel.result()].type.dtype));
  const Shape& shape = kernel.shape();
  const Shape enclosing = kernel.enclosing;
  const auto [own, outer] = std::ranges::mismatch(shape, enclosing);
  const bool is_slice = own != shape.end();
  contents.count = element_count(shape);
  contents.run = element_count(is_slice ? Shape(own, shape.end()) : shape);
  contents.pitch = is_slice ? element_count(Shape(outer, enclosing.end())) : contents.run;
  return contents;
}

std::shared_ptr<ProbeSet> probes_for(const Kernel& kernel, const Accuracy& accuracy,
                                     double most_effort, bool is_for_tails) {
  auto set =
      std::make_shared<ProbeSet>(ProbeSet{describe_buffers(kernel), plain_operations(kernel)});
  for (const Node& node : kernel.graph.nodes()) {
    set->work +=
        real(element_count(node.shape())) * real(element_count(reduced_extents(node)) + 20);
  }
  const double share = most_effort / effort_of(kernel);
  const Miniature subject = miniature_or_whole(kernel, share);
  std::vector<ProbePlan> plans = plan_probes(subject.kernel.graph, effort_of(subject.kernel));
  if (is_for_tails) plans = plans_for_tails(plans);

  const Recycling recycling;
  auto& probes = set->contents.probes;
  Hidden hidden;
  uint64_t seed = 0;
  const auto add = [&](const ProbePlan& plan) {
    probes.push_back(make_probe(subject, plan, plan.part == 0 ? ++seed : seed, accuracy, hidden));
  };
  std::ranges::for_each(plans, add);
  if (is_for_tails) return set;

  // Clamps that the plan could not open are tried at other scales, for as long as that helps.
  constexpr std::array gains{0, -3, 4, -6, 10};
  for (size_t turn = 0, futile = 0;
       count_hidden(hidden) > 0 && futile < gains.size() && turn < 64;) {
    const int64_t before = count_hidden(hidden);
    add({ProbeStyle::swinging, 0, gains[turn++ % gains.size()]});
    futile = count_hidden(hidden) < before ? 0 : futile + 1;
    if (futile > 0) probes.pop_back();
  }
  set->hidden = count_hidden(hidden);
  set->unjudged =
      count_unjudged(set->contents) * (set->contents.count / element_count(subject.kernel.shape()));

  const auto add_on = [&](const Miniature& another, const ProbePlan& plan) {
    Hidden uncounted;
    // Early, and under names of their own, so that an artifact stores them too.
    const auto made = make_probe(another, plan, ++seed, accuracy, uncounted);
    made->name.insert(0, "second ");
    probes.insert(probes.begin() + 1, made);
  };
  const Miniature larger =
      miniature_or_whole(kernel, std::max(share, share_for_winners(kernel.graph)));
  if (larger.kernel.shape() != subject.kernel.shape()) {
    for (const ProbePlan& plan : plans) {
      if (draws_winners(plan)) add_on(larger, plan);
    }
  }
  if (const std::optional<Miniature> other = miniature_of(kernel, share, true)) {
    add_on(*other, {ProbeStyle::swinging});
    add_on(*other, {ProbeStyle::dense});
  }
  return set;
}

}  // namespace

std::shared_ptr<const ProbeSet> make_counting_probe(const Kernel& kernel) {
  const double operations = operation_count(kernel);
  auto set = std::make_shared<ProbeSet>(ProbeSet{describe_buffers(kernel), operations, operations});
  const Node& sum = kernel.graph[kernel.result()];
  const Scalar terms = Scalar::of(sum.type.dtype, real(element_count(reduced_extents(sum))));
  const auto probe = format::make_probe(
      "counting", std::vector(kernel.graph.inputs().size(), format::from_recipe({})));
  probe->expected = format::to_vector(Tensor::filled(kernel.shape(), terms).bytes());
  set->contents.probes.push_back(probe);
  return set;
}

size_t ProbeSet::exact_count() const {
  return std::ranges::count_if(contents.probes,
                               [](const auto& probe) { return probe->tolerances.empty(); });
}

std::shared_ptr<const ProbeSet> make_probes(const Kernel& kernel, const Accuracy& accuracy,
                                            double most_effort) {
  return probes_for(kernel, accuracy, most_effort, false);
}

std::shared_ptr<const ProbeSet> make_probes_at(const Kernel& kernel, const Shape& lengths,
                                               bool is_for_tails, const Accuracy& accuracy) {
  // Several sets share the work, and no reproducer is made of any.
  const double most_effort = most_effort_on(false) / 4;
  const auto set = probes_for(specialized(kernel, lengths), accuracy, most_effort, is_for_tails);
  set->contents.lengths = lengths;
  set->contents.is_for_tails = is_for_tails;
  return set;
}

std::function<double(const Shape& lengths)> probing_cost(const Kernel& kernel) {
  std::map<Extent::Form, double> counts;
  for (const Node& node : kernel.graph.nodes()) {
    counts[element_count(node.shape()).form()] += 1;
    if (node.reduces()) {
      counts[element_count(concatenate(node.shape(), reduced_extents(node))).form()] += 1.0 / 32;
    }
  }
  counts[element_count(kernel.enclosing).form()] += 1;
  return [counts, results = element_count(kernel.shape())](const Shape& lengths) {
    if (results.estimate(lengths) == 0) return std::numeric_limits<double>::infinity();
    constexpr double of_a_launch = 2e4;
    constexpr double most = 1e9;
    double cost = of_a_launch;
    for (const auto& [count, weight] : counts) cost += Extent(count).estimate(lengths) * weight;
    return cost <= most ? cost : std::numeric_limits<double>::infinity();
  };
}

void require_checkable(const Kernel& kernel, double most_effort) {
  constexpr double most_inexact_bytes = 1e9;  // each element then travels with its tolerance
  const Node& result = kernel.graph[kernel.result()];
  const auto refuse = [&](double bytes, const std::string& over, double limit) {
    throw UnsupportedError(
        "the result of the kernel {} is too large to check: {} takes {:.2f} GB{}, and the limit is "
        "{:.1f} GB",
        quote(describe(kernel)), to_string(result.type), bytes / 1e9, over, limit / 1e9);
  };
  if (const double own = real(result.type.byte_count()); own > most_checked_bytes) {
    refuse(own, "", most_checked_bytes);
  }
  const double share = std::max(most_effort / effort_of(kernel), share_for_winners(kernel.graph));
  const int64_t elements = element_count(miniature_or_whole(kernel, share).kernel.shape());
  const size_t probes = plan_probes(kernel.graph, std::numeric_limits<double>::max()).size();
  const bool rounds = std::ranges::any_of(kernel.graph.nodes(), [](const Node& node) {
    return node.is<Elementwise>() && is_inexact(node);
  });
  const size_t width = std::max(size_of(result.type.dtype), rounds ? sizeof(float) : 0);
  const auto bytes = static_cast<double>(probes * width * elements);
  const double limit = rounds ? most_inexact_bytes : most_checked_bytes;
  if (bytes > limit) refuse(bytes, fmt::format(" over {} probes", probes), limit);
}

}  // namespace veritune
