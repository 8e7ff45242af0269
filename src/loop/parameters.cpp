#include "loop/parameters.h"

#include <algorithm>

#include "support/overloaded.h"
#include "tensor/polynomial.h"

namespace veritune::loop {

Extents extract_parameters(Function& function) {
  Extents parameters;
  function.symbols.clear();
  const auto renamed = [&](const Extent& extent) {
    if (!extent.is_open()) return extent;
    // What it is a multiple of stays in the code, where it shows which vectors are aligned.
    const Extent open = extent - extent.form().constant;
    const int64_t multiple = common_factor(open);
    const Extent own = open / multiple;
    const auto number = static_cast<size_t>(
        std::ranges::find(parameters, own.form(), &Extent::form) - parameters.begin());
    if (number == parameters.size()) {
      parameters.push_back(own);
      function.symbols.push_back({number, -max_elements, max_elements});
    }
    return Extent(function.symbols[number]) * multiple + extent.form().constant;
  };
  const Overloaded rename{[&](Extent& extent) { extent = renamed(extent); },
                          [&](Affine& index) { index = index.map(renamed); }};
  const auto in_guards = [&](std::vector<Guard>& guards) {
    for (auto& [index, extent, lane_stride] : guards) {
      rename(index), rename(extent), rename(lane_stride);
    }
  };
  const auto in_address = [&](Address& at) {
    rename(at.index), rename(at.lane_stride);
    if (at.mask) rename(*at.mask);
    if (at.indirection) rename(at.indirection->stride), rename(at.indirection->extent);
  };
  rename(function.task_count);
  for_each_statement(function.body, [&](Statement& statement) {
    match(
        statement.kind, [&](Let& let) { rename(let.left), rename(let.right); },
        [&](For& loop) { rename(loop.begin), rename(loop.end); },
        [&](If& branch) { in_guards(branch.guards); },
        [&](Load& load) { in_address(load.from), in_guards(load.guards); },
        [&](Store& store) { in_address(store.to); }, [&](Prefetch& hint) { rename(hint.index); },
        [](auto&) {});
  });
  // The operand that holds them is also where a trap is noted.
  if (parameters.empty()) renamed(Extent(Symbol{0, 0, 1}));
  return parameters;
}

}  // namespace veritune::loop
