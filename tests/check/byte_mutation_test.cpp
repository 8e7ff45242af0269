// Damages kernels that multiply bytes. Their results are rounded and saturated, which hides much.
#include <gmock/gmock.h>

#include "helpers/mutations.h"
#include "helpers/quantized.h"
#include "helpers/running.h"
#include "loop/expression.h"
#include "lower/lower.h"

namespace veritune::testing {
namespace {

using loop::Compute;
using loop::Expression;
using loop::Op;

/// Replaces a step with what `emit` writes.
template <class Applies, class Emit>
Mutation replacing(std::string name, Applies applies, Emit emit) {
  return {std::move(name),
          [=](loop::Statement& statement, loop::Function& function, const Kernel&) {
            const auto* step = std::get_if<Compute>(&statement.kind);
            if (step == nullptr || !applies(*step, function)) return false;
            loop::Block body = std::exchange(function.body, {});
            loop::Emitter emitter(function);
            emit(emitter, *step);
            statement.kind = loop::If{{}, std::exchange(function.body, std::move(body)), {}};
            return true;
          }};
}

/// Like pmaddubsw, but it takes all four products to reach the limit, which is harder to see.
Mutation saturating() {
  return replacing(
      "saturating", [](const Compute& step, const loop::Function&) { return step.op == Op::dot; },
      [](loop::Emitter& emitter, const Compute& step) {
        const Expression sums{&emitter, step.to};
        const Expression four = constant(sums, 0);
        emitter.update(four.number, Op::dot, {step.operands[0], step.operands[1], four.number});
        assign(sums, sums + min(max(four, -65536), 65534));
      });
}

/// Ties go up, and all else is right. The clamps come just before the rounding.
Mutation rounding_ties_up() {
  return replacing(
      "ties up", [](const Compute& step, const loop::Function&) { return step.op == Op::select; },
      [](loop::Emitter& emitter, const Compute& step) {
        emitter.update(step.to, Op::select, step.operands);
        const Expression x{&emitter, step.to};
        const Expression is_tie = equal(x - nearest_whole(x), 0.5);
        emitter.update(step.to, Op::select, {is_tie.number, (x + 0.25).number, x.number});
      });
}

void expect_all_rejected(const Kernel& kernel, const Schedule& schedule, const Mutation& mutation) {
  Sandbox sandbox;
  CompileContext healthy(sandbox.options);
  ASSERT_TRUE(healthy.check(kernel, healthy.build(kernel, schedule)).passed());
  size_t site = 0;
  sandbox.options.after_lowering = [&](const Kernel&, const Schedule&, loop::Function& function) {
    mutate(mutation, site, function, kernel);
  };
  CompileContext context(sandbox.options);
  const size_t sites = count_sites(mutation, lower(kernel, schedule).function, kernel);
  ASSERT_GT(sites, 0) << mutation.name;
  for (; site < sites; site += sites / scaled(12) + 1) {
    EXPECT_EQ(context.check(kernel, context.build(kernel, schedule)).outcome,
              rejection::wrong_output)
        << mutation.name << " at site " << site << " of " << describe(kernel);
  }
}

void expect_all_rejected(const QuantizedConvolution& layer, const Mutation& mutation) {
  expect_all_rejected(
      product_of(layer),
      {{1, 5, 11, layer.filters}, {{.lanes = 8, .vectors = 2, .rows = 4, .unroll = 2}}}, mutation);
}

/// One step takes its low nibbles for its high ones.
Mutation confusing_nibbles() {
  return replacing(
      "confused nibbles",
      [](const Compute& step, const loop::Function&) { return step.op == Op::nibble_dot; },
      [](loop::Emitter& emitter, Compute step) {
        step.operands[3] = step.operands[1];
        emitter.update(step.to, step.op, step.operands);
      });
}

Mutation dropping() {
  return replacing(
      "dropped term",
      [](const Compute& step, const loop::Function&) {
        return step.op == Op::dot || step.op == Op::nibble_dot || step.op == Op::fma;
      },
      [](loop::Emitter&, const Compute&) {});
}

constexpr QuantizedConvolution with_relu{};
constexpr QuantizedConvolution long_sums{
    .channels = 4100, .size = 1, .input_zero = 7, .output_zero = 131};
constexpr QuantizedConvolution with_residual{.channels = 68, .size = 1, .has_residual = true};

TEST(ByteMutants, ThatSaturateOneInstructionAreRejected) {
  for (const auto& layer : {with_relu, long_sums, with_residual}) {
    expect_all_rejected(layer, saturating());
  }
}

TEST(ByteMutants, ThatDropOneInstructionAreRejected) {
  for (const auto& layer : {with_relu, long_sums, with_residual, {.channels = 19, .groups = 19}}) {
    expect_all_rejected(layer, dropping());
  }
}

TEST(ByteMutants, ThatDropOrConfuseNibblesAreRejected) {
  const StageSchedule tile{.lanes = 8, .rows = 4};
  for (const Mutation& mutation : {dropping(), confusing_nibbles()}) {
    expect_all_rejected(product_of_nibbles(48, 32, 19), {{8, 16}, {tile, tile}}, mutation);
  }
}

TEST(ByteMutants, ThatRoundOneRegistersTiesUpAreRejected) {
  for (const auto& layer : {with_relu, long_sums}) expect_all_rejected(layer, rounding_ties_up());
}

}  // namespace
}  // namespace veritune::testing
