#include "probe/data.h"

#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "support/vectors.h"
#include "tensor/scalar.h"

namespace veritune::probe {
namespace {

/// SplitMix64, whose n-th number needs none of those before it.
uint64_t random_bits(uint64_t seed, uint64_t position) {
  uint64_t bits = seed + (position + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

template <class Number>
Number wild_integer(uint64_t bits) {
  using Limits = std::numeric_limits<Number>;
  constexpr std::array special{Number(0), Number(1), Number(-1), Limits::min(), Limits::max()};
  if (bits % 4 == 0) return special[bits / 4 % special.size()];
  const uint64_t width = 1 + (bits >> 8) % (8 * sizeof(Number));
  return static_cast<Number>(static_cast<int64_t>(random_bits(bits, 0)) >> (64 - width));
}

/// Never subnormal in float32, since a device may read that as zero.
double wild_float(uint64_t bits, bool is_float64) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  constexpr std::array special{0.0,     0.5,    1.0,    1.5,    2.0,      2.5,        3.0,
                               65520.0, 0x1p31, 0x1p32, 0x1p63, infinity, double{NAN}};
  const double sign = (bits & 8) != 0 ? -1 : 1;
  if (bits % 4 == 0) return sign * special[(bits >> 8) % special.size()];
  const int reach = bits % 4 == 1 ? (is_float64 ? 1000 : 125) : bits % 4 == 2 ? 24 : 4;
  const int exponent = static_cast<int>((bits >> 8) % (2 * reach + 1)) - reach;
  const auto mantissa = static_cast<double>(random_bits(bits, 0) >> 12);
  return sign * std::ldexp(1 + mantissa * 0x1p-52, exponent);
}

template <class Number>
Number wild_element(uint64_t bits) {
  if constexpr (std::is_same_v<Number, bool>) {
    return bits % 2 == 1;
  } else if constexpr (std::is_integral_v<Number>) {
    return wild_integer<Number>(bits);
  } else {
    return convert<Number>(wild_float(bits, std::is_same_v<Number, double>));
  }
}

/// Without its needles. It has no branch, so that a loop over it can use vectors.
template <class Number>
auto elements_of(const Recipe& recipe) {
  const int32_t skips_zero = recipe.low <= 0 && recipe.high >= 0 ? 1 : 0;
  const auto choices = static_cast<uint32_t>(int64_t{recipe.high} - recipe.low + 1 - skips_zero);
  const auto threshold = static_cast<int64_t>(std::ldexp(double{recipe.density}, 32));
  const auto phase = static_cast<uint64_t>(std::ldexp(double{recipe.phase}, 32));
  const float scale = std::ldexp(1.0F, recipe.exponent);
  const auto background = convert<Number>(recipe.background);
  return [=, odd = static_cast<int32_t>(recipe.odd)](int64_t position) {
    const uint64_t bits = random_bits(recipe.seed, position);
    const auto pick = static_cast<int32_t>(recipe.low + (((bits >> 32) * choices) >> 32));
    const int32_t integer = (pick + (pick >= 0 ? skips_zero : 0)) | odd;
    const Number drawn = std::is_integral_v<Number>
                             ? convert<Number>(integer)
                             : convert<Number>(static_cast<float>(integer) * scale);
    return static_cast<int64_t>((bits - phase) & 0xffffffff) < threshold ? drawn : background;
  };
}

/// Calls `visit(place, from)` for the first `count` places of a packing, and `outside(place)`
/// instead for those that lie beyond the source's `size`.
template <class Visit, class Outside>
void walk(const Packing& packing, int64_t count, int64_t size, Visit visit, Outside outside) {
  const size_t rank = packing.extents.size();
  const int64_t length = rank == 0 ? 1 : packing.extents.back();
  const int64_t step = rank == 0 ? 0 : packing.strides.back();
  const auto is_inside = [&](int64_t from) { return from >= 0 && from < size; };
  std::vector<int64_t> position(rank);
  int64_t start = packing.offset;
  for (int64_t done = 0; done < count; done += length) {
    if (is_inside(start) && is_inside(start + (length - 1) * step)) {
      for (int64_t i = 0; i < length; ++i) visit(done + i, start + i * step);
    } else {
      for (int64_t i = 0; i < length; ++i) {
        is_inside(start + i * step) ? visit(done + i, start + i * step) : outside(done + i);
      }
    }
    for (size_t axis = rank; axis-- > 1;) {
      start += packing.strides[axis - 1];
      if (++position[axis - 1] < packing.extents[axis - 1]) break;
      start -= packing.strides[axis - 1] * position[axis - 1];
      position[axis - 1] = 0;
    }
  }
}

template <class Number, class Source>
void pack_from(Source source, int64_t size, const Packing& packing, std::span<std::byte> bytes) {
  auto* packed = reinterpret_cast<Number*>(bytes.data());
  walk(
      packing, static_cast<int64_t>(bytes.size() / sizeof(Number)), size,
      [&](int64_t place, int64_t from) { packed[place] = source(from); },
      [&](int64_t place) { packed[place] = Number(); });
}

}  // namespace

int64_t Packing::size() const {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
}

void pack(DType dtype, std::span<const std::byte> source, const Packing& packing,
          std::span<std::byte> packed) {
  with_bits_type(dtype, [&]<class Bits>(Bits) {
    const auto* elements = reinterpret_cast<const Bits*>(source.data());
    pack_from<Bits>([&](int64_t from) { return elements[from]; },
                    static_cast<int64_t>(source.size() / sizeof(Bits)), packing, packed);
  });
}

void unpack(size_t width, std::span<const std::byte> packed, const Packing& packing,
            std::span<std::byte> source) {
  with_bits_type(integer_dtype(width, false), [&]<class Bits>(Bits) {
    const auto copy = [&](int64_t place, int64_t from) {
      std::memcpy(&source[from * sizeof(Bits)], &packed[place * sizeof(Bits)], sizeof(Bits));
    };
    walk(packing, static_cast<int64_t>(packed.size() / width),
         static_cast<int64_t>(source.size() / width), copy, [](int64_t) {});
  });
}

void generate(const Recipe& recipe, DType dtype, int64_t size, const Packing& packing,
              std::span<std::byte> packed) {
  const Needles& needles = recipe.needles;
  if (dtype == DType::float32 && !recipe.wild && needles.period == 0) {
    return with_widest_vectors(
        [&](auto) { pack_from<float>(elements_of<float>(recipe), size, packing, packed); });
  }
  with_number_type(dtype, [&]<class Number>(Number) {
    const auto needle = Scalar::of(dtype, needles.value).as<Number>();
    const auto element = [&, plain = elements_of<Number>(recipe)](int64_t position) {
      if (recipe.wild) return wild_element<Number>(random_bits(recipe.seed, position));
      if constexpr (std::is_integral_v<Number>) {
        if (recipe.exponent != 0) return static_cast<Number>(random_bits(recipe.seed, position));
      }
      const bool is_needle =
          needles.period > 0 && position / needles.stride % needles.period == needles.position;
      return is_needle ? needle : plain(position);
    };
    pack_from<Number>(element, size, packing, packed);
  });
}

}  // namespace veritune::probe
