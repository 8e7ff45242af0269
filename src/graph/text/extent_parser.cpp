#include "graph/text/extent_parser.h"

#include <cmath>

#include "tensor/shape.h"

namespace veritune {
namespace {

constexpr int deepest_parentheses = 16;

/// So that no arithmetic on two of them overflows.
Extent modest(const Extent& extent) {
  if (std::abs(real(extent.form().constant)) > 2 * max_elements) {
    throw InputError("{} is too large for a part of an extent", extent);
  }
  return extent;
}

}  // namespace

void ExtentParser::declare(Scanner& scanner) {
  const auto number_after = [&](std::string_view word) {
    scanner.expect(word);
    return int64_t{scanner.number<uint32_t>()};
  };
  scanner.expect("n");
  const Symbol symbol{scanner.number<uint16_t>(), number_after("from"), number_after("to"),
                      number_after("typically")};
  if (symbol.typical < symbol.low || symbol.typical > symbol.high || symbol.high > max_elements) {
    throw InputError("n{} needs a range up to {} that holds its typical length", symbol.number,
                     max_elements);
  }
  if (!symbols_.emplace(symbol.number, symbol).second) {
    throw InputError("n{} is defined twice", symbol.number);
  }
}

Extent ExtentParser::factor(Scanner& scanner, int depth) const {
  if (scanner.accept("n")) {
    const auto number = scanner.number<uint16_t>();
    if (!symbols_.contains(number)) throw InputError("n{} is used before it is defined", number);
    return Extent(symbols_.at(number));
  }
  if (!scanner.accept("(")) {
    if (!scanner.at_digit()) scanner.fail("a number in range");
    return scanner.number<int64_t>();
  }
  if (depth == deepest_parentheses) throw InputError("parentheses are nested over {} deep", depth);
  const Extent inner = sum(scanner, depth + 1);
  const int64_t divisor = scanner.accept("/") ? scanner.number<uint32_t>() : 1;
  if (divisor == 0) throw InputError("an extent is divided by 0");
  scanner.expect(")");
  return floor_div(inner, divisor);
}

Extent ExtentParser::sum(Scanner& scanner, int depth) const {
  const auto product = [&] {
    Extent result = factor(scanner, depth);
    while (scanner.accept("*")) result = modest(result) * modest(factor(scanner, depth));
    return result;
  };
  for (Extent total = scanner.accept("-") ? -product() : product();;) {
    const bool adds = scanner.accept("+");
    if (!adds && !scanner.accept("-")) return total;
    total = modest(total) + modest(adds ? product() : -product());
  }
}

}  // namespace veritune
