#include "probe/compare.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace veritune::probe {
namespace {

constexpr uint32_t poison_bits = 0x7fdead00;

uint32_t bits_of(Poison kind) {
  return poison_bits | static_cast<uint32_t>(kind);
}

bool agrees(float actual, float expected, float tolerance) {
  if (is_poison(actual)) return false;
  return actual == expected || std::isinf(tolerance) ||
         (std::isnan(actual) && std::isnan(expected)) ||
         std::abs(double{actual} - expected) <= tolerance;
}

}  // namespace

void poison(std::span<float> memory, Poison kind) {
  std::ranges::fill(memory, std::bit_cast<float>(bits_of(kind)));
}

bool is_poison(float value) {
  constexpr uint32_t without_sign_and_kind = 0x7fffff00;
  return (std::bit_cast<uint32_t>(value) & without_sign_and_kind) == poison_bits;
}

bool is_untouched(std::span<const float> memory, Poison kind) {
  uint32_t changed = 0;
  for (const float value : memory) changed |= std::bit_cast<uint32_t>(value) ^ bits_of(kind);
  return changed == 0;
}

Mismatches compare(std::span<const float> actual, std::span<const float> expected,
                   std::span<const float> tolerances) {
  // Every launch comes through here, so the usual case is a loop that vectorises.
  uint32_t differs = 0;
  for (size_t i = 0; i < actual.size(); ++i) differs |= actual[i] == expected[i] ? 0 : 1;
  Mismatches mismatches;
  for (size_t i = 0; differs != 0 && i < actual.size(); ++i) {
    if (agrees(actual[i], expected[i], tolerances.empty() ? 0 : tolerances[i])) continue;
    if (mismatches.count++ == 0) mismatches.first = static_cast<int64_t>(i);
  }
  return mismatches;
}

}  // namespace veritune::probe
