// A prefetch changes no result, so only its addresses show whether it is right.
#include <gtest/gtest.h>

#include <algorithm>

#include "helpers/random_kernels.h"
#include "lower/lower.h"

namespace veritune::testing {
namespace {

using Furthest = std::map<loop::Buffer, int64_t>;

/// Runs a block's index arithmetic alone.
void trace(const loop::Block& block, Shape& variables, Furthest& furthest) {
  const auto value = [&](const Affine& index) { return index.evaluate(variables); };
  for (const loop::Statement& statement : block) {
    if (const auto* let = std::get_if<loop::Let>(&statement.kind)) {
      const int64_t left = value(let->left);
      const int64_t right = value(let->right);
      variables[let->variable] = let->op == loop::IndexOp::div   ? left / right
                                 : let->op == loop::IndexOp::min ? std::min(left, right)
                                                                 : std::max(left, right);
    } else if (const auto* repeated = std::get_if<loop::For>(&statement.kind)) {
      for (int64_t i = value(repeated->begin); i < value(repeated->end); i += repeated->step) {
        variables[repeated->variable] = i;
        trace(repeated->body, variables, furthest);
      }
    } else if (const auto* branch = std::get_if<loop::If>(&statement.kind)) {
      const bool holds = std::ranges::all_of(branch->guards, [&](const loop::Guard& guard) {
        return value(guard.index) >= 0 && value(guard.index) < guard.extent;
      });
      trace(holds ? branch->then : branch->otherwise, variables, furthest);
    } else if (const auto* hint = std::get_if<loop::Prefetch>(&statement.kind)) {
      furthest[hint->buffer] = std::max(furthest[hint->buffer], value(hint->index));
    }
  }
}

int64_t size_of_buffer(const Kernel& kernel, const Lowered& lowered, loop::Buffer buffer) {
  if (buffer == lowered.function.result()) return element_count(kernel.enclosing);
  const std::optional<Packing>& packing = lowered.packings[buffer];
  if (packing) return element_count(packing->shape);
  return element_count(kernel.graph[kernel.graph.inputs()[buffer]].shape());
}

TEST(Prefetch, OfTheNextPanelOrTaskEndsInsideItsBuffer) {
  int weights = 0;
  int streams = 0;
  for (int seed = 0; seed < scaled(100); ++seed) {
    Random random(seed);
    for (const Kernel& kernel : kernels_in(random_model(seed))) {
      Schedule schedule = random_schedule(random, kernel);
      for (StageSchedule& tile : schedule.stages) {
        tile.vectors_outer = tile.prefetch = tile.stream = true;
      }
      const Lowered lowered = lower(kernel, schedule);
      Shape variables(lowered.function.variable_count);
      Furthest furthest;
      for (int64_t task = 0; task < lowered.function.task_count; ++task) {
        variables[loop::task_variable] = task;
        trace(lowered.function.body, variables, furthest);
      }
      for (const auto& [buffer, index] : furthest) {
        EXPECT_LT(index, size_of_buffer(kernel, lowered, buffer))
            << describe(kernel) << " under " << to_string(schedule);
        const bool is_weight = buffer < lowered.packings.size() && lowered.packings[buffer];
        ++(is_weight ? weights : streams);
      }
    }
  }
  EXPECT_GT(weights, 10);
  EXPECT_GT(streams, 10);
}

}  // namespace
}  // namespace veritune::testing
