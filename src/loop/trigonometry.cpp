#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "loop/math.h"

namespace veritune::loop {
namespace {

/// A long integer in words of 32 bits, the highest first.
using Words = std::vector<Expression>;

/// 2 / pi in binary, with 64 zeros before the point.
constexpr auto two_over_pi = std::to_array<uint32_t>(
    {0,          0,          0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041,
     0xfe5163ab, 0xdebbc561, 0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e,
     0xe88235f5, 0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b,
     0x1ff897ff, 0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d,
     0x7527bac7, 0xebe5f17b, 0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046});

/// `count` words of that table from the bit `first`, which is at most `last_first`. The IR has no
/// tables, so this is a barrel shifter.
Words window_at(Expression first, size_t last_first, size_t count) {
  Words words;
  for (size_t i = 0; i <= last_first / 32 + count; ++i) {
    words.push_back(constant(first, two_over_pi.at(i)));
  }
  for (size_t step = std::bit_floor(last_first / 32); step > 0; step /= 2) {
    const Expression stays = equal(first & (32 * step), 0);
    for (size_t i = 0; i < count + step && i + step < words.size(); ++i) {
      words[i] = select(stays, words[i], words[i + step]);
    }
  }
  const Expression up = first & 31;
  const Expression down = 31 - up;
  for (size_t i = 0; i < count; ++i) {
    const Expression from_next = (words[i + 1] >> 1) >> down;
    words[i] = (words[i] << up) | from_next;
  }
  words.resize(count);
  return words;
}

/// As many of the product's lowest words as `a` has.
Words multiply_words(const Words& a, const Words& b) {
  const auto wide = [](Expression word) { return convert(word, DType::uint64); };
  Words product(a.size(), constant(a[0], 0));
  for (size_t place = 0; place < b.size(); ++place) {
    const Expression factor = wide(b[b.size() - 1 - place]);
    Expression carry = constant(factor, 0);
    for (size_t i = a.size(); i-- > place;) {
      const Expression addend = carry + wide(product[i - place]);
      const Expression sum = fma(wide(a[i]), factor, addend);
      product[i - place] = convert(sum, DType::uint32);
      carry = sum >> 32;
    }
  }
  return product;
}

/// A number of quarter turns, modulo 4, and a rest of at most pi / 4 either way.
struct Angle {
  Expression quarters;
  Expression rest;
};

/// Payne and Hanek's reduction, of a positive x. Its significand is multiplied in integers by just
/// those bits of 2 / pi that do not make whole turns. No float32 is within 2^-31 of a quarter turn,
/// and no float64 within 2^-63, which decides how many bits that takes.
Angle reduce(Expression x) {
  const FloatFormat format(x.dtype());
  const Expression bits = bits_of(x);
  const uint64_t leading_one = uint64_t{1} << format.mantissa;
  const Expression whole = (bits & (leading_one - 1)) | leading_one;
  Words significand{convert(whole, DType::uint32)};
  if (format.width > 32) significand = {convert(whole >> 32, DType::uint32), significand[0]};

  // The product's two highest bits are to count the quarters.
  const Expression exponent = max(convert(bits >> format.mantissa, DType::uint32), format.bias - 1);
  const int offset = 62 - format.mantissa - format.bias;
  const Words window =
      window_at(exponent + offset, 2 * format.bias + 1 + offset, by_precision(x, 3, 6));
  Words product = multiply_words(window, significand);

  // Past half a quarter, the complement of the bits is the distance to the next one.
  const Expression quarters = (product[0] + (1 << 29)) >> 30;
  const Expression complement = 0 - ((product[0] >> 29) & 1);
  for (Expression& word : product) word = word ^ complement;
  product[0] = product[0] & ((1 << 29) - 1);
  Expression distance = convert(product.back(), x.dtype());
  for (size_t i = product.size() - 1; i-- > 0;) {
    distance = fma(distance, 0x1p-32, convert(product[i], x.dtype()));
  }
  const Expression rest = distance * (std::numbers::pi / 2 * 0x1p-30);

  const Expression is_small = less(x, std::numbers::pi / 4);
  return {select(is_small, 0, quarters),
          select(is_small, x, select(equal(complement, 0), rest, -rest))};
}

/// sin(x + quarters * pi / 2) for a positive x, by Taylor's series.
Expression turned_sine(Expression x, int quarters) {
  const Angle angle = reduce(x);
  const Expression r = angle.rest;
  const Expression z = -(r * r);
  const int terms = by_precision(x, 5, 8);
  const Expression odd_series = polynomial(z, inverse_factorials(3, 2, terms));
  const Expression sine = fma(r * z, odd_series, r);
  const Expression cosine = polynomial(z, inverse_factorials(0, 2, terms + 1));

  const Expression turned = angle.quarters + quarters;
  const Expression value = select(equal(turned & 1, 0), sine, cosine);
  const Expression with_sign = select(equal(turned & 2, 0), value, -value);
  return select(less(x, INFINITY), with_sign, NAN);
}

}  // namespace

Expression sin(Expression x) {
  return times_sign(turned_sine(abs(x), 0), x);
}

Expression cos(Expression x) {
  return turned_sine(abs(x), 1);
}

Expression atan(Expression x) {
  // Turning back by pi / 4 or pi / 2 leaves a tangent of at most 1 / 2, for Gregory's series.
  const Expression size = abs(x);
  const Expression is_small = less(size, 0.5);
  const Expression is_large = less(2, size);
  const Expression numerator = select(is_large, -1, size - 1);
  const Expression t = select(is_small, size, numerator / select(is_large, size, size + 1));
  const Expression z = -(t * t);
  const Expression series = polynomial(z, inverse_odd_numbers(3, by_precision(x, 10, 24)));
  const Expression rest = fma(t * z, series, t);
  const Expression turn = select(is_large, std::numbers::pi / 2, constant(x, std::numbers::pi / 4));
  return times_sign(select(is_small, rest, turn + rest), x);
}

}  // namespace veritune::loop
