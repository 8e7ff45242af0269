#include "probe/summary.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "probe/compare.h"
#include "tensor/scalar.h"

namespace veritune::probe {
namespace {

constexpr size_t most_segments = 32;

/// The same for all that `compare` takes to be equal.
template <class Number>
uint64_t canonical_bits(Number number) {
  if constexpr (std::is_integral_v<Number>) {
    return static_cast<std::make_unsigned_t<std::common_type_t<Number, int64_t>>>(number);
  } else {
    constexpr uint64_t any_nan = ~uint64_t{0};
    if constexpr (std::is_same_v<Number, float>) {
      if (is_poison(number)) return any_nan - 1;
    }
    const auto value = convert<double>(number);
    return std::isnan(value) ? any_nan : std::bit_cast<uint64_t>(value + 0.0);
  }
}

uint64_t stirred(uint64_t digest, uint64_t position, uint64_t bits) {
  constexpr uint64_t odd = 0x9e3779b97f4a7c15;
  digest = (digest ^ (bits ^ bits >> 32) ^ (position * odd)) * odd;
  return digest ^ digest >> 29;
}

/// From 1 to 2. Equal weights would miss swapped elements, and signs an error that all share.
double weight_at(uint64_t position) {
  return 1 + static_cast<double>(position * 2654435761 >> 16 & 0xff) / 256;
}

/// Goes through a large tensor, and gives each element's position in the small one.
class Cursor {
 public:
  explicit Cursor(const Periods& periods) : periods_(periods) {}

  int64_t next(size_t position) {
    if (rest_.length == 0) rest_ = segment_at(periods_, static_cast<int64_t>(position));
    --rest_.length;
    return rest_.source++;
  }

 private:
  const Periods& periods_;
  Segment rest_{};
};

template <class Number>
void add_up(std::span<const Number> numbers, std::span<const float> tolerances,
            const Periods& periods, Summary& summary) {
  const size_t count = periods.empty() ? numbers.size() : large_size(periods);
  const size_t segments = std::max<size_t>(summary.sums.size(), 1);
  Cursor cursor(periods);
  for (size_t segment = 0, i = 0; segment < segments; ++segment) {
    const size_t end = count * (segment + 1) / segments;
    const double roundings = static_cast<double>(end - i + 1) * 0x1p-51;
    for (; i < end; ++i) {
      const int64_t source = cursor.next(i);
      const auto value = convert<double>(numbers[source]);
      if (i / 8 < summary.unjudged.size() && (summary.unjudged[i / 8] >> i % 8 & 1) != 0) continue;
      if (summary.sums.empty() || !std::isfinite(value)) {
        summary.digest = stirred(summary.digest, i, canonical_bits(numbers[source]));
      } else {
        const double tolerance = tolerances.empty() ? 0 : tolerances[source];
        summary.sums[segment] += weight_at(i) * value;
        summary.bounds[segment] +=
            weight_at(i) * (tolerance + roundings * (std::abs(value) + tolerance));
      }
    }
  }
}

Summary summary_of(DType dtype, std::span<const std::byte> bytes, std::span<const float> tolerances,
                   const Periods& periods, size_t segments, const std::vector<uint8_t>& unjudged) {
  Summary summary{0, std::vector<double>(segments), std::vector<double>(segments), unjudged};
  // A wrong bool may be any byte.
  with_number_type(dtype == DType::boolean ? DType::uint8 : dtype, [&]<class Number>(Number) {
    add_up<Number>({reinterpret_cast<const Number*>(bytes.data()), bytes.size() / sizeof(Number)},
                   tolerances, periods, summary);
  });
  return summary;
}

}  // namespace

Summary summarize(DType dtype, std::span<const std::byte> expected,
                  std::span<const float> tolerances, const Periods& periods) {
  std::vector<uint8_t> unjudged;
  if (std::ranges::any_of(tolerances, [](float it) { return std::isinf(it); })) {
    const size_t count = periods.empty() ? tolerances.size() : large_size(periods);
    Cursor cursor(periods);
    for (size_t i = 0; i < count; ++i) {
      if (!std::isinf(tolerances[cursor.next(i)])) continue;
      unjudged.resize(i / 8 + 1);
      unjudged.back() |= 1 << i % 8;
    }
  }
  const size_t segments = is_float(dtype) ? std::min(tolerances.size(), most_segments) : 0;
  return summary_of(dtype, expected, tolerances, periods, segments, unjudged);
}

bool matches(DType dtype, std::span<const std::byte> actual, const Summary& summary) {
  const Summary own = summary_of(dtype, actual, {}, {}, summary.sums.size(), summary.unjudged);
  for (size_t i = 0; i < own.sums.size(); ++i) {
    const bool has_overflowed = !std::isfinite(summary.sums[i] + summary.bounds.at(i));
    if (!has_overflowed && !(std::abs(own.sums[i] - summary.sums[i]) <= summary.bounds[i])) {
      return false;
    }
  }
  return own.digest == summary.digest;
}

}  // namespace veritune::probe
