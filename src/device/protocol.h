#pragma once

#include "probe/data.h"
#include "protocol_generated.h"
#include "runtime/format.h"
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

inline std::shared_ptr<ValuesT> values_of(const Tensor& tensor) {
  const std::span<float> elements = tensor.elements<float>();
  return format::make<ValuesT>(std::vector(elements.begin(), elements.end()));
}

}  // namespace veritune::protocol
