#include "compile/plan/formulas.h"

#include "tensor/polynomial.h"

namespace veritune {

using format::Arithmetic;

int64_t FormulaWriter::write(Arithmetic arithmetic, int64_t left, int64_t right) {
  const auto [entry, is_new] =
      known_.emplace(std::tuple(arithmetic, left, right), ~std::ssize(formulas_));
  if (is_new) formulas_.emplace_back(left, right, arithmetic);
  return entry->second;
}

int64_t FormulaWriter::operator()(const Extent& extent) {
  return fold(extent, *this);
}

Shape FormulaWriter::operator()(const Extents& extents) {
  Shape numbers;
  for (const Extent& extent : extents) numbers.push_back((*this)(extent));
  return numbers;
}

int64_t FormulaWriter::constant(int64_t value) {
  return value >= 0 ? value
                    : write(Arithmetic::subtract, write(Arithmetic::subtract, 0, 1), ~value);
}

int64_t FormulaWriter::symbol(const Symbol& symbol) {
  return write(Arithmetic::length, static_cast<int64_t>(symbol.number), 0);
}

int64_t FormulaWriter::add(int64_t first, int64_t second) {
  const bool is_plain = first == 0 || second == 0 || (first > 0 && second > 0);
  return is_plain ? first + second : write(Arithmetic::add, first, second);
}

int64_t FormulaWriter::multiply(int64_t first, int64_t second) {
  return first == 1 ? second : write(Arithmetic::multiply, first, second);
}

int64_t FormulaWriter::divide(int64_t dividend, int64_t divisor) {
  return write(Arithmetic::divide, dividend, divisor);
}

int64_t FormulaWriter::maximum(int64_t first, int64_t second) {
  if (first >= 0 && second >= 0) return std::max(first, second);
  return first == second ? first : write(Arithmetic::maximum, first, second);
}

std::shared_ptr<format::DomainT> domain_of(const Extents& facts) {
  auto domain = std::make_shared<format::DomainT>();
  domain->facts = FormulaWriter(domain->formulas)(facts);
  std::set<Symbol> symbols;
  for (const Extent& fact : facts) fact.add_symbols_to(symbols);
  for (const Symbol& symbol : symbols) {
    const Extent& fact = facts.at(symbol.number);
    domain->unknowns.emplace_back(symbol.number, monomials_of(fact).front().coefficient,
                                  fact.form().constant, symbol.low, symbol.high);
  }
  return domain;
}

}  // namespace veritune
