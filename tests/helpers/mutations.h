// Damages loop IR in the ways that a compiler bug would, and judges the damage independently.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/kernel/kernel.h"
#include "loop/loop.h"
#include "runtime/format/format.h"

namespace veritune::testing {

struct Mutation {
  std::string name;
  /// Changes the statement, which belongs to the function, or returns false if it does not apply.
  std::function<bool(loop::Statement&, loop::Function&, const Kernel&)> apply;
};

const std::vector<Mutation>& mutations();
/// Bounds, tails and masks that are off by one.
const std::vector<Mutation>& open_mutations();
const Mutation& mutation_named(const std::string& name);

size_t count_sites(const Mutation& mutation, const loop::Function& function, const Kernel& kernel);
void mutate(const Mutation& mutation, size_t site, loop::Function& function, const Kernel& kernel);

/// Whether, on random normal inputs, the mutant crashes, hangs, writes outside its result, or
/// strays from the original by more than rounding. It runs in a child process, once for each of an
/// open kernel's `lengths`.
bool changes_result(const Kernel& kernel, const format::CodeT& original,
                    const format::CodeT& mutant, const std::vector<Shape>& lengths = {Shape()});

}  // namespace veritune::testing
