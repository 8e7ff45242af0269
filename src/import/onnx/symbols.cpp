#include "import/onnx/symbols.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <ranges>

#include "graph/lengths.h"
#include "tensor/polynomial.h"

namespace veritune {

Extent substituted(const Extent& extent, const Substitution& substitution) {
  return extent.substitute([&](const Symbol& symbol) {
    const auto found = substitution.find(symbol.number);
    return found != substitution.end() ? found->second : Extent(symbol);
  });
}

namespace onnx {
namespace {

constexpr int64_t longest_period = 4096;

std::set<Symbol> symbols_in(const Extent& extent) {
  std::set<Symbol> symbols;
  extent.add_symbols_to(symbols);
  return symbols;
}

/// With a step of this along the symbol, each quotient that holds it moves on by a whole number.
int64_t period_of(const Extent& extent, const Symbol& symbol) {
  int64_t period = 1;
  for (const Monomial& monomial : monomials_of(extent)) {
    for (const auto& [unused, dividend, divisor] : monomial.factors) {
      if (divisor == 0 || !symbols_in(Extent(dividend)).contains(symbol)) continue;
      const int64_t own =
          std::min(divisor, 2 * longest_period) * period_of(Extent(dividend), symbol);
      period = std::min(std::lcm(period, own), 2 * longest_period);
    }
  }
  return period;
}

/// What the symbol has to be for the extent to be 0, if it is a plain term of that and no more.
std::optional<Extent> solved_for(const Extent& zero, const Symbol& symbol) {
  const Extent own(symbol);
  for (const auto& [factors, coefficient] : monomials_of(zero)) {
    if (factors != monomials_of(own).front().factors) continue;
    const Extent rest = zero - own * coefficient;
    if (!symbols_in(rest).contains(symbol)) return exact_quotient(-rest, coefficient);
  }
  return std::nullopt;
}

/// The last number from `good` towards `bad` that passes, if all before it do.
int64_t last_passing(int64_t good, int64_t bad, const std::function<bool(int64_t)>& passes) {
  while (std::abs(bad - good) > 1) {
    const int64_t middle = std::midpoint(good, bad);
    (passes(middle) ? good : bad) = middle;
  }
  return good;
}

/// The least length at which each of the extents that rise with this symbol alone comes to `least`.
int64_t length_for(const Symbol& symbol, const std::set<Extent::Form>& extents, int64_t least) {
  int64_t length = symbol.low;
  for (const Extent::Form& form : extents) {
    const Extent extent(form);
    const auto reaches = [&](int64_t own) {
      return extent.estimate(Shape(symbol.number + 1, own)) >= real(least);
    };
    if (symbols_in(extent) != std::set{symbol} || reaches(length)) continue;
    if (reaches(symbol.high)) length = last_passing(symbol.high, length, reaches);
  }
  return length;
}

}  // namespace

Symbols::Symbols(const Opening* opening)
    : is_open_(opening != nullptr), opening_(is_open_ ? *opening : Opening()) {}

Substitution Symbols::decided(const std::function<Substitution()>& decide) {
  if (next_decision_ == opening_.decisions.size()) opening_.decisions.push_back(decide());
  return opening_.decisions[next_decision_++];
}

void Symbols::add(const Fact& fact) {
  const size_t number = facts_.size();
  given_.push_back(fact);
  if (!is_open_ || number < opening_.fixed_facts) return facts_.push_back(fact.value);
  const auto first_guess = [&]() -> Extent {
    const auto [low, high] = fact.range;
    const int64_t least = fact.role == Role::grown && opening_.allows_empty ? 0 : 1;
    if (fact.value < least || fact.value > high) return fact.value;
    if (fact.twin && given_[*fact.twin].value == fact.value) return facts_[*fact.twin];
    return Extent(Symbol{number, std::max(low, least), high});
  };
  facts_.push_back(decided([&] { return Substitution{{number, first_guess()}}; }).at(number));
}

Shape Symbols::lengths() const {
  Shape lengths(facts_.size());
  for (size_t number = 0; number < facts_.size(); ++number) {
    if (!facts_[number].is_open()) continue;
    // Where a symbol of this number is left, its fact is a multiple of it and an offset.
    lengths[number] = (given_[number].value - facts_[number].form().constant) /
                      monomials_of(facts_[number]).front().coefficient;
  }
  return lengths;
}

void Symbols::begin_node() {
  if (opening_.near_misses) opening_.near_misses->clear();
}

void Symbols::note_near_misses(const Extent& zero) {
  for (const Symbol& symbol : symbols_in(zero)) {
    Shape moved = lengths();
    const int64_t actual = moved[symbol.number];
    const std::optional<Extent> solution = solved_for(zero, symbol);
    const int64_t start = solution ? std::llround(solution->estimate(moved)) : actual;
    for (int64_t turn = 0; turn < 2 * longest_period; ++turn) {
      moved[symbol.number] = start + (turn % 2 == 0 ? turn / 2 : -turn / 2 - 1);
      if (moved[symbol.number] < 1 || zero.estimate(moved) != 0) continue;
      Shape& facts = opening_.near_misses->emplace_back();
      for (const Extent& fact : facts_) facts.push_back(std::llround(fact.estimate(moved)));
      break;
    }
  }
}

/// Ranges around the run's lengths, in which the condition is nowhere negative. The shortest grows
/// first, so that a limit on a product is shared evenly.
Substitution Symbols::narrowed(const Extent& condition) const {
  const std::set<Symbol> symbols = symbols_in(condition);
  const Shape actual = lengths();
  std::map<size_t, Symbol> box;
  for (const Symbol& it : symbols) {
    box[it.number] = {it.number, actual[it.number], actual[it.number]};
  }
  const auto substitution = [&] {
    Substitution all;
    for (const auto& [number, symbol] : box) all[number] = Extent(symbol);
    return all;
  };
  const auto moves = [&](int64_t& end, int64_t to) {
    const int64_t before = std::exchange(end, to);
    const bool holds = surely_at_most(0, substituted(condition, substitution()));
    if (!holds) end = before;
    return holds;
  };
  const auto stretch = [&](int64_t& end, int64_t limit) {
    if (!moves(end, limit)) last_passing(end, limit, [&](int64_t to) { return moves(end, to); });
  };
  for (std::vector growing(symbols.begin(), symbols.end()); !growing.empty();) {
    const auto next = std::ranges::min_element(
        growing, {}, [&](const Symbol& it) { return box[it.number].high; });
    int64_t& high = box[next->number].high;
    const auto doubled = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(high + 1)));
    if (high == next->high || !moves(high, std::min(doubled, next->high))) growing.erase(next);
  }
  for (const Symbol& symbol : symbols) stretch(box[symbol.number].low, symbol.low);
  for (const Symbol& symbol : symbols) stretch(box[symbol.number].high, symbol.high);
  return substitution();
}

/// One step towards making an extent 0 for all lengths, which it is for the run's.
Substitution Symbols::unified(Extent zero) const {
  const Monomial leading = monomials_of(zero).front();
  for (const Factor& factor : leading.factors) {
    const Extent common = sum_of({{{factor}, 1}});
    if (surely_at_most(1, common)) zero = exact_quotient(zero, common).value_or(zero);
  }
  const std::set<Symbol> symbols = symbols_in(zero);
  const Shape actual = lengths();
  std::vector<std::pair<Symbol, Extent>> solutions;
  for (const Symbol& symbol : symbols | std::views::reverse) {
    if (const auto solution = solved_for(zero, symbol)) solutions.emplace_back(symbol, *solution);
  }
  if (!solutions.empty()) {
    // What has been decided so far relies on the symbol's range. A sum stays in it more easily
    // than a difference.
    const auto stays_above = [](const auto& it) { return surely_at_most(it.first.low, it.second); };
    const auto found = std::ranges::find_if(solutions, stays_above);
    const auto& [symbol, solution] = found != solutions.end() ? *found : solutions.front();
    if (found == solutions.end()) return narrowed(solution - symbol.low);
    if (!surely_at_most(solution, symbol.high)) return narrowed(symbol.high - solution);
    return {{symbol.number, solution}};
  }
  for (const auto& [number, low, high, typical] : symbols | std::views::reverse) {
    const int64_t period = period_of(zero, {number, low, high, typical});
    // A lone quotient comes to a constant for a few lengths only, of which most models see one.
    if (period == 1 || period > longest_period ||
        monomials_of(zero - zero.form().constant).size() == 1) {
      continue;
    }
    const int64_t rest = actual[number] % period;
    const Symbol periods{number, ceil_div(low - rest, period), floor_div(high - rest, period)};
    return {{number, Extent(periods) * period + rest}};
  }
  return {{symbols.rbegin()->number, actual[symbols.rbegin()->number]}};
}

Substitution Symbols::refine(const Undecided& question) {
  Substitution substitution = decided([&]() -> Substitution {
    const Extent& subject = question.subject;
    const Shape actual = lengths();
    const double value = subject.estimate(actual);
    if (question.question == Undecided::Question::value) {
      Substitution pinned;
      for (const Symbol& it : symbols_in(subject)) pinned[it.number] = actual[it.number];
      return pinned;
    }
    if (opening_.near_misses && question.question == Undecided::Question::is_zero && value != 0) {
      note_near_misses(subject);
    }
    if (value < 0) return narrowed(-subject - 1);
    if (question.question == Undecided::Question::is_negative) return narrowed(subject);
    return value > 0 ? narrowed(subject - 1) : unified(subject);
  });
  const Extents before = facts_;
  for (Extent& fact : facts_) fact = substituted(fact, substitution);
  ensure(facts_ != before, "each question refines a symbol");
  return substitution;
}

Substitution Symbols::typical_lengths(const Graph& graph) const {
  std::set<Extent::Form> extents;
  double per_item = 1;
  for (const Node& node : graph.nodes()) {
    for (const Extent& extent : node.shape()) {
      if (extent.is_open()) extents.insert(extent.form());
    }
    if (!node.shape().is_open()) continue;
    per_item = std::max(per_item, element_count(node.shape()).estimate(Shape(facts_.size(), 1)));
  }
  std::set<Symbol> symbols;
  for (const Extent& fact : facts_) fact.add_symbols_to(symbols);
  Substitution typical;
  for (Symbol symbol : symbols) {
    const Fact& fact = given_[symbol.number];
    const auto sides = std::ranges::count_if(symbols, [&](const Symbol& other) {
      const Fact& its = given_[other.number];
      return its.role == Role::extent && fact.role == Role::extent && its.tensor == fact.tensor;
    });
    if (fact.role == Role::batch) {
      // Most batches are one, but items too small to fill a tile come in numbers.
      symbol.typical = symbols.size() > 1 ? 1 : std::min(std::llround(32768 / per_item), 64LL);
    } else if (std::ranges::count(given_, Role::grown, &Fact::role) > 0 && sides < 2) {
      // A cache is longer than what one run adds to it.
      symbol.typical = fact.role == Role::grown ? 384 : 48;
    } else if (sides > 1) {
      symbol.typical =
          std::max(length_for(symbol, extents, 12),
                   length_for(symbol, {facts_[symbol.number].form()}, sides > 2 ? 32 : 192));
    } else {
      symbol.typical = length_for(symbol, extents, 96);
      if (symbol.high < 96) symbol.typical = symbol.high;
    }
    symbol.typical = std::clamp(symbol.typical, symbol.low, symbol.high);
    typical[symbol.number] = Extent(symbol);
  }
  return typical;
}

}  // namespace onnx
}  // namespace veritune
