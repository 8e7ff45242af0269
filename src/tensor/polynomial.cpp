#include "tensor/polynomial.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>

namespace veritune {
namespace {

/// A bound this large stands for any larger one.
constexpr int64_t unbounded = int64_t{1} << 62;

/// It holds every int64_t, and does not overflow.
using Wide = long double;

int64_t saturated(Wide number) {
  return static_cast<int64_t>(std::clamp<Wide>(number, -unbounded, unbounded));
}

int64_t divided_bound(int64_t bound, int64_t divisor) {
  return std::abs(bound) >= unbounded ? bound : floor_div(bound, divisor);
}

Extent::Bounds bounds_of(const Factor& factor) {
  if (factor.divisor == 0) return {factor.symbol.low, factor.symbol.high};
  const auto [low, high] = Extent(factor.dividend).bounds();
  return {divided_bound(low, factor.divisor), divided_bound(high, factor.divisor)};
}

/// Counts each factor from its least value, so that n*m - n is seen to be at least 0.
Extent::Bounds bounds_by_factors(const Monomials& monomials) {
  std::map<std::vector<Factor>, Wide> expanded;
  for (const auto& [factors, coefficient] : monomials) {
    for (size_t subset = 0; subset < size_t{1} << factors.size(); ++subset) {
      std::vector<Factor> kept;
      Wide scale = coefficient;
      for (size_t i = 0; i < factors.size(); ++i) {
        const auto [low, high] = bounds_of(factors[i]);
        if (low <= -unbounded) return {-unbounded, unbounded};
        if ((subset >> i & 1) != 0) kept.push_back(factors[i]);
        if ((subset >> i & 1) == 0) scale *= low;
      }
      expanded[kept] += scale;
    }
  }
  Wide low = 0;
  Wide high = 0;
  for (auto [factors, reach] : expanded) {
    for (const Factor& factor : factors) {
      const auto [least, most] = bounds_of(factor);
      reach *= most >= unbounded ? 0x1p100L : static_cast<Wide>(most - least);
    }
    low += factors.empty() ? reach : std::min<Wide>(reach, 0);
    high += factors.empty() ? reach : std::max<Wide>(reach, 0);
  }
  return {saturated(low), saturated(high)};
}

/// Also writes a quotient p/c as (p - remainder)/c, so that n - 2*(n/2) is seen to be 0 or 1.
Extent::Bounds bounds_of(const Monomials& monomials) {
  constexpr int64_t small = 1 << 20;
  const Extent::Bounds plain = bounds_by_factors(monomials);
  const auto quotient = std::ranges::find_if(monomials, [](const Monomial& it) {
    return it.factors.size() == 1 && it.factors[0].divisor > 0 && it.factors[0].divisor < small;
  });
  const auto is_small = [](const Monomial& it) { return std::abs(it.coefficient) < small; };
  if (monomials.size() == 1 || quotient == monomials.end() ||
      !std::ranges::all_of(monomials, is_small)) {
    return plain;
  }
  const int64_t divisor = quotient->factors[0].divisor;
  Monomials rest = monomials;
  rest.erase(rest.begin() + (quotient - monomials.begin()));
  const Extent scaled =
      sum_of(rest) * divisor + Extent(quotient->factors[0].dividend) * quotient->coefficient;
  const int64_t lost = quotient->coefficient * (divisor - 1);
  auto [low, high] = scaled.bounds();
  if (low > -unbounded) low = ceil_div(low - std::max<int64_t>(lost, 0), divisor);
  if (high < unbounded) high = floor_div(high - std::min<int64_t>(lost, 0), divisor);
  return {std::max(low, plain.low), std::min(high, plain.high)};
}

const Polynomial* interned(const Monomials& monomials) {
  struct Table {
    std::mutex mutex;
    std::map<Monomials, Polynomial> entries;
  };
  // Never destroyed, since other threads may still be compiling when the program ends.
  static auto* const table = new Table;
  std::unique_lock lock(table->mutex);
  if (const auto found = table->entries.find(monomials); found != table->entries.end()) {
    return &found->second;
  }
  lock.unlock();
  const Extent::Bounds bounds = bounds_of(monomials);
  lock.lock();
  return &table->entries.emplace(monomials, Polynomial{monomials, bounds}).first->second;
}

}  // namespace

std::strong_ordering Extent::Form::order(const Polynomial* first, const Polynomial* second) {
  if (first == nullptr || second == nullptr) return (first != nullptr) <=> (second != nullptr);
  return first->monomials <=> second->monomials;
}

Extent::Bounds Extent::bounds() const {
  if (!is_open()) return {form_.constant, form_.constant};
  const auto moved = [&](int64_t bound, int64_t outside) {
    return bound == outside ? bound : saturated(Wide(bound) + form_.constant);
  };
  return {moved(form_.open->bounds.low, -unbounded), moved(form_.open->bounds.high, unbounded)};
}

Monomials monomials_of(const Extent& extent) {
  Monomials all = extent.is_open() ? extent.form().open->monomials : Monomials();
  if (extent.form().constant != 0) all.push_back({{}, extent.form().constant});
  return all;
}

int64_t common_factor(const Extent& extent) {
  int64_t factor = 0;
  for (const Monomial& term : monomials_of(extent)) factor = std::gcd(factor, term.coefficient);
  return factor;
}

Extent sum_of(Monomials monomials) {
  for (Monomial& monomial : monomials) std::ranges::sort(monomial.factors, std::greater());
  std::ranges::sort(monomials, [](const Monomial& a, const Monomial& b) {
    if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
    return a.factors > b.factors;
  });
  Monomials merged;
  for (Monomial& monomial : monomials) {
    if (!merged.empty() && merged.back().factors == monomial.factors) {
      merged.back().coefficient += monomial.coefficient;
    } else {
      merged.push_back(std::move(monomial));
    }
  }
  std::erase_if(merged, [](const Monomial& it) { return it.coefficient == 0; });
  int64_t constant = 0;
  if (!merged.empty() && merged.back().factors.empty()) {
    constant = merged.back().coefficient;
    merged.pop_back();
  }
  return Extent(Extent::Form{merged.empty() ? nullptr : interned(merged), constant});
}

}  // namespace veritune
