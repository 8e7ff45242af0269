#include "import/ranges.h"

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "support/log.h"
#include "support/text.h"
#include "tensor/polynomial.h"

namespace veritune {
namespace {

constexpr size_t most_variants = 16;
constexpr int most_corrections = 8;
/// A model that halves and doubles an extent needs a variant for each remainder that it takes.
constexpr size_t most_with_remainders = 4;
/// A range that nobody has asked for is not followed beyond this.
constexpr int64_t longest_unasked = 1 << 16;

template <class Pick>
InputShapes shapes_in(const InputRanges& ranges, Pick pick) {
  InputShapes shapes;
  for (const auto& [name, bounds] : ranges) {
    Shape& shape = shapes[name];
    for (const auto& [low, high] : bounds) {
      shape.push_back(std::clamp(pick(shape.empty() && bounds.size() > 1), low, high));
    }
  }
  return shapes;
}

/// With a range for each dimension of each input that a run needs. Namesakes share theirs.
InputRanges completed(const Declarations& inputs, InputRanges ranges) {
  std::map<std::string, Extent::Bounds> named;
  for (const int64_t end : {int64_t{0}, max_elements}) {
    for (const auto& [name, shape] : shapes_in(ranges, [&](bool) { return end; })) {
      const Declaration& input = owner_of(inputs, name, shape);
      for (size_t axis = 0; input.dimensions && !input.is_sequence && axis < shape.size(); ++axis) {
        named.emplace((*input.dimensions)[axis].name, ranges[name][axis]);
      }
    }
  }
  named.erase("");
  named.erase("?");
  for (const Declaration& input : inputs) {
    if (input.is_optional || input.is_sequence || !input.dimensions ||
        ranges.contains(input.name)) {
      continue;
    }
    std::vector<Extent::Bounds>& own = ranges[input.name];
    for (const auto& [extent, name] : *input.dimensions) {
      own.push_back(extent                 ? Extent::Bounds{*extent, *extent}
                    : named.contains(name) ? named[name]
                                           : Extent::Bounds{1, longest_by_default});
    }
  }
  return ranges;
}

/// The value of each symbol that makes these facts, if there is one in its range.
std::optional<Shape> solution_of(const Extents& pattern, const Shape& facts) {
  std::set<Symbol> symbols;
  for (const Extent& fact : pattern) fact.add_symbols_to(symbols);
  Shape lengths(facts.size());
  for (const auto& [number, low, high, typical] : symbols) {
    lengths[number] = (facts[number] - pattern[number].form().constant) /
                      monomials_of(pattern[number]).front().coefficient;
    if (lengths[number] < low || lengths[number] > high) return std::nullopt;
  }
  const auto is_met = [&](const Extent& own, int64_t fact) {
    return own.evaluate(lengths) == fact;
  };
  return std::ranges::equal(pattern, facts, is_met) ? std::optional(lengths) : std::nullopt;
}

/// Shapes just outside what an import takes: facts that it has as one extent move together, to
/// either end of their range, or else to the next remainder.
std::vector<InputShapes> neighbours_of(const Sampled& sampled, const InputRanges& ranges,
                                       bool changes_remainders) {
  const Extents& pattern = sampled.imported.facts;
  const Shape facts = facts_of(sampled.shapes);
  std::vector<InputShapes> found;
  for (size_t moved = 0; moved < facts.size(); ++moved) {
    const auto [low, high] = pattern[moved].bounds();
    const int64_t step =
        low == high ? 1 : std::abs(monomials_of(pattern[moved]).front().coefficient);
    for (const int64_t value : changes_remainders ? std::array{facts[moved] - 1, facts[moved] + 1}
                                                  : std::array{low - step, high + step}) {
      InputShapes shapes = sampled.shapes;
      size_t fact = 0;
      for (auto& [name, shape] : shapes) {
        for (size_t axis = 0; axis < shape.size(); ++axis, ++fact) {
          const auto [least, most] = ranges.at(name)[axis];
          const bool is_wanted = value >= least && value <= most &&
                                 (most != longest_by_default || value <= longest_unasked);
          if (is_wanted && pattern[fact].is(pattern[moved])) shape[axis] = value;
        }
      }
      found.push_back(shapes);
    }
  }
  return found;
}

/// The shapes with these facts, if they are in the ranges and turn no extent into 1.
std::optional<InputShapes> with_facts(InputShapes shapes, const Shape& facts,
                                      const InputRanges& ranges) {
  auto fact = facts.begin();
  for (auto& [name, shape] : shapes) {
    for (size_t axis = 0; axis < shape.size(); ++axis, ++fact) {
      const auto [low, high] = ranges.at(name)[axis];
      if (*fact < low || *fact > high || (*fact == 1 && shape[axis] != 1)) return std::nullopt;
      shape[axis] = *fact;
    }
  }
  return shapes;
}

/// A guess that the model refuses is moved until it meets the model's equations, such as that one
/// length is the sum of two others.
std::optional<InputShapes> corrected(const Model& model, InputShapes guess, Opening opening) {
  opening.near_misses = std::make_shared<std::vector<Shape>>();
  for (int step = 0; step < most_corrections; ++step) {
    try {
      model.import(guess, {}, onnx::Naming::shared, &opening);
      return guess;
    } catch (const InputError&) {
      std::optional<InputShapes> next;
      for (const Shape& facts : std::exchange(*opening.near_misses, {})) {
        if (!next) next = with_facts(guess, facts, opening.ranges);
      }
      if (!next) break;
      guess = *next;
    }
  }
  return std::nullopt;
}

}  // namespace

void require_valid(const Extent::Bounds& range) {
  if (range.low < 0 || range.low > range.high || range.high > max_elements) {
    throw InputError("the range {}..{} must rise, from 0 at least to {} at most", range.low,
                     range.high, max_elements);
  }
}

std::optional<InputShapes> as_shapes(const InputRanges& ranges) {
  InputShapes lows = shapes_in(ranges, [](bool) { return int64_t{0}; });
  const bool is_fixed = lows == shapes_in(ranges, [](bool) { return max_elements; });
  return is_fixed ? std::optional(lows) : std::nullopt;
}

std::vector<Sampled> import_ranges(const Model& model, const InputRanges& ranges) {
  const Opening opening{0, completed(model.inputs(), ranges)};
  std::deque<InputShapes> pending;
  Shape sizes{64, 224, 512, 16000, 0};
  for (const auto& [name, bounds] : opening.ranges) {
    for (const auto& [low, high] : bounds) {
      if (low != high) sizes.push_back(low);
    }
  }
  for (const int64_t size : sizes) {
    pending.push_back(shapes_in(opening.ranges, [&](bool is_batch) {
      return is_batch ? std::min<int64_t>(size, 2) : size;
    }));
  }
  const InputShapes first = pending.front();
  std::set<InputShapes> guesses(pending.begin(), pending.end());
  std::vector<Sampled> found;
  std::set<InputShapes> tried;
  const auto search = [&](size_t most, bool changes_remainders) {
    for (; !pending.empty() && found.size() <= most; pending.pop_front()) {
      const InputShapes shapes = pending.front();
      const auto takes_it = [&](const Sampled& it) {
        return solution_of(it.imported.facts, facts_of(shapes)).has_value();
      };
      if (!tried.insert(shapes).second || std::ranges::any_of(found, takes_it)) continue;
      try {
        found.push_back({shapes, model.import(shapes, {}, onnx::Naming::shared, &opening)});
      } catch (const InputError&) {
        if (guesses.erase(shapes) == 0) continue;
        if (const auto better = corrected(model, shapes, opening)) pending.push_back(*better);
        continue;
      }
      for (const bool across : {false, changes_remainders}) {
        std::ranges::copy(neighbours_of(found.back(), opening.ranges, across),
                          std::back_inserter(pending));
      }
    }
    return found.size() <= most;
  };
  if (!search(most_variants, false)) {
    const std::string& node = found.back().imported.pinned_by;
    throw UnsupportedError(
        "these ranges need over {} variants{}; narrow them, or fix an extent", most_variants,
        node.empty() ? "" : fmt::format(", since {} takes no open extent", node));
  }
  for (const Sampled& sampled : found) {
    std::ranges::copy(neighbours_of(sampled, opening.ranges, true), std::back_inserter(pending));
  }
  if (const size_t count = found.size(); !search(count * most_with_remainders, true)) {
    found.resize(count);
    warn(
        "the model is compiled for extents in steps, though it takes some between them too; "
        "`veritune inspect` shows the steps");
  }
  // Each of these says what is wrong.
  if (found.empty()) model.graph_for(ranges.empty() ? InputShapes() : first);
  ensure(!found.empty(), "a model that takes a shape takes it when it is open");
  return found;
}

}  // namespace veritune
