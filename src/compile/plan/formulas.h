#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "runtime/format/format.h"
#include "tensor/extents.h"

namespace veritune {

/// Writes the formulas that `format::Numbers` evaluates, each once. It takes and gives numbers as
/// they are stored, so arithmetic on fixed sizes needs no formula.
class FormulaWriter {
 public:
  explicit FormulaWriter(std::vector<format::Formula>& formulas) : formulas_(formulas) {}

  int64_t operator()(const Extent& extent);
  Shape operator()(const Extents& extents);

  int64_t constant(int64_t value);
  int64_t symbol(const Symbol& symbol);
  int64_t add(int64_t first, int64_t second);
  int64_t multiply(int64_t first, int64_t second);
  int64_t divide(int64_t dividend, int64_t divisor);
  int64_t maximum(int64_t first, int64_t second);

 private:
  int64_t write(format::Arithmetic arithmetic, int64_t left, int64_t right);

  std::vector<format::Formula>& formulas_;
  std::map<std::tuple<format::Arithmetic, int64_t, int64_t>, int64_t> known_;
};

/// Of the runs whose facts are these extents, where each symbol's number is that of the fact from
/// which it follows.
std::shared_ptr<format::DomainT> domain_of(const Extents& facts);

}  // namespace veritune
