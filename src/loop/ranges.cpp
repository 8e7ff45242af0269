#include "loop/ranges.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/overloaded.h"
#include "tensor/polynomial.h"

namespace veritune::loop {

double largest_index(const Function& function) {
  // A run is refused if one of its tensors is larger.
  if (function.is_open()) return max_elements;
  std::vector<double> magnitudes(function.variable_count);
  magnitudes[task_variable] = static_cast<double>(function.task_count);
  if (function.item_count > 1) magnitudes[function.item] = static_cast<double>(function.item_count);

  double largest = magnitudes[task_variable];
  const auto size = [](int64_t number) { return std::abs(static_cast<double>(number)); };
  const auto note = [&](const Affine& index, double margin = 0) {
    double sum = size(index.constant()) + margin;
    for (const auto& [variable, coefficient] : index.terms()) {
      sum += std::max(magnitudes[variable], 1.0) * size(coefficient);
    }
    largest = std::max(largest, sum);
    return sum;
  };
  const auto note_address = [&](const Address& at) {
    const double moved =
        at.indirection ? size(at.indirection->stride) * size(at.indirection->extent) : 0;
    note(at.index, size(at.lane_stride) * at.active + moved);
  };
  const auto note_guards = [&](const std::vector<Guard>& guards, int lanes) {
    for (const Guard& guard : guards) {
      note(guard.index, size(guard.lane_stride) * lanes + size(guard.extent));
    }
  };
  for_each_statement(function.body, [&](const Statement& statement) {
    match(
        statement.kind,
        [&](const Let& let) {
          const double left = note(let.left);
          const double right = note(let.right);
          magnitudes[let.variable] = let.op == IndexOp::div ? left / right : std::max(left, right);
        },
        [&](const For& repeated) {
          magnitudes[repeated.variable] =
              std::max(note(repeated.begin), note(repeated.end, size(repeated.step)));
        },
        [&](const Load& load) {
          note_address(load.from);
          note_guards(load.guards, load.from.active);
        },
        [&](const Store& store) { note_address(store.to); },
        [&](const If& branch) { note_guards(branch.guards, 0); }, [](const auto&) {});
  });
  return largest;
}

Multiples::Multiples(const Function& function) : of_variables_(function.variable_count, 1) {
  for_each_statement(function.body, [&](const Statement& statement) {
    if (const auto* repeated = std::get_if<For>(&statement.kind)) {
      of_variables_[repeated->variable] = std::gcd(of(repeated->begin), repeated->step);
    } else if (const auto* let = std::get_if<Let>(&statement.kind);
               let && let->op != IndexOp::div) {
      of_variables_[let->variable] = std::gcd(of(let->left), of(let->right));
    }
  });
}

int64_t Multiples::of(const Affine& index) const {
  int64_t multiple = common_factor(index.constant());
  for (const auto& [variable, coefficient] : index.terms()) {
    const int64_t own = common_factor(coefficient);
    int64_t term = 0;
    if (__builtin_mul_overflow(own, of_variables_[variable], &term)) term = own;
    multiple = std::gcd(multiple, term);
  }
  return multiple;
}

}  // namespace veritune::loop
