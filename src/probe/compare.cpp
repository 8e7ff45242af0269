#include "probe/compare.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/vectors.h"
#include "tensor/scalar.h"

namespace veritune::probe {
namespace {

constexpr uint32_t poison_bits = 0x7fdead00;

uint32_t word_of(Poison kind) {
  return poison_bits | static_cast<uint32_t>(kind);
}

uint8_t byte_of(Poison kind) {
  return kind == Poison::readable ? 0xff : 0xa4 + static_cast<uint8_t>(kind);
}

template <class Element, class Byte>
std::span<Element> as(std::span<Byte> memory) {
  return {reinterpret_cast<Element*>(memory.data()), memory.size() / sizeof(Element)};
}

template <class Bits>
bool are_all(std::span<const Bits> elements, Bits wanted) {
  Bits changed = 0;
  for (const Bits element : elements) changed |= element ^ wanted;
  return changed == 0;
}

template <class Number>
bool agrees(Number actual, Number expected, float tolerance) {
  if constexpr (std::is_integral_v<Number>) {
    return actual == expected || std::isinf(tolerance);
  } else {
    if constexpr (std::is_same_v<Number, float>) {
      if (is_poison(actual)) return false;
    }
    const auto a = convert<double>(actual);
    const auto b = convert<double>(expected);
    return a == b || std::isinf(tolerance) || (std::isnan(a) && std::isnan(b)) ||
           std::abs(a - b) <= tolerance;
  }
}

/// A quicker way to see that all agree, for results that are finite.
bool are_all_near(std::span<const float> actual, std::span<const float> expected,
                  std::span<const float> tolerances) {
  bool are_near = false;
  with_widest_vectors([&](auto) {
    int64_t near = 0;
    for (size_t i = 0; i < actual.size(); ++i) {
      near += std::abs(double{actual[i]} - expected[i]) <= tolerances[i] ? 1 : 0;
    }
    are_near = near == std::ssize(actual);
  });
  return are_near;
}

}  // namespace

void poison(std::span<std::byte> memory, size_t width, Poison kind) {
  if (width == sizeof(uint32_t)) {
    std::ranges::fill(as<uint32_t>(memory), word_of(kind));
  } else {
    std::ranges::fill(as<uint8_t>(memory), byte_of(kind));
  }
}

bool is_poison(float value) {
  constexpr uint32_t without_sign_and_kind = 0x7fffff00;
  return (std::bit_cast<uint32_t>(value) & without_sign_and_kind) == poison_bits;
}

bool is_untouched(std::span<const std::byte> memory, size_t width, Poison kind) {
  return width == sizeof(uint32_t) ? are_all(as<const uint32_t>(memory), word_of(kind))
                                   : are_all(as<const uint8_t>(memory), byte_of(kind));
}

Mismatches compare(DType dtype, std::span<const std::byte> actual,
                   std::span<const std::byte> expected, std::span<const float> tolerances) {
  // Every launch comes through here, and the usual case is the very same bytes.
  if (std::memcmp(actual.data(), expected.data(), actual.size()) == 0) return {};
  if (dtype == DType::float32 && !tolerances.empty() &&
      are_all_near(as<const float>(actual), as<const float>(expected), tolerances)) {
    return {};
  }
  // A wrong bool may be any byte.
  return with_number_type(
      dtype == DType::boolean ? DType::uint8 : dtype, [&]<class Number>(Number) {
        const std::span own = as<const Number>(actual);
        const std::span right = as<const Number>(expected);
        Mismatches mismatches;
        for (size_t i = 0; i < own.size(); ++i) {
          if (agrees(own[i], right[i], tolerances.empty() ? 0 : tolerances[i])) {
            continue;
          }
          if (mismatches.count++ == 0) {
            mismatches.first = static_cast<int64_t>(i);
          }
        }
        return mismatches;
      });
}

}  // namespace veritune::probe
