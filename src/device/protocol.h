#pragma once

#include "probe/data.h"
#include "protocol_generated.h"
#include "runtime/format.h"
#include "support/accelerator.h"
#include "tensor/tensor.h"

namespace veritune::protocol {

inline Recipe from_recipe(const probe::Recipe& recipe) {
  const probe::Needles& needles = recipe.needles;
  return {recipe.seed,
          recipe.low,
          recipe.high,
          recipe.exponent,
          recipe.density,
          recipe.background,
          recipe.phase,
          recipe.odd,
          {needles.stride, needles.period, needles.position, needles.value}};
}

inline probe::Recipe to_recipe(const Recipe& recipe) {
  const Needles& needles = recipe.needles();
  return {recipe.seed(),
          recipe.low(),
          recipe.high(),
          recipe.exponent(),
          recipe.density(),
          recipe.background(),
          recipe.phase(),
          recipe.odd(),
          {needles.stride(), needles.period(), needles.position(), needles.value()}};
}

inline std::shared_ptr<AcceleratorT> from_accelerator(const veritune::Accelerator& it) {
  return format::make<AcceleratorT>(
      it.name, it.platform, it.driver, static_cast<uint8_t>(it.family), it.is_gpu, it.units,
      it.lanes, it.largest_group, it.local_memory, it.largest_allocation, it.argument_bytes,
      it.accuracy.rounds_division, it.accuracy.keeps_subnormals);
}

inline veritune::Accelerator to_accelerator(const AcceleratorT& it) {
  return {it.name,           it.platform,
          it.driver,         static_cast<Family>(it.family),
          it.is_gpu,         it.units,
          it.lanes,          it.largest_group,
          it.local_memory,   it.largest_allocation,
          it.argument_bytes, {it.rounds_division, it.keeps_subnormals}};
}

inline std::shared_ptr<ValuesT> values_of(const Tensor& tensor) {
  const std::span<float> elements = tensor.elements<float>();
  return format::make<ValuesT>(std::vector(elements.begin(), elements.end()));
}

}  // namespace veritune::protocol
