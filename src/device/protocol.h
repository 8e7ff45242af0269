#pragma once

#include "probe/data.h"
#include "protocol_generated.h"
#include "runtime/format.h"
#include "tensor/tensor.h"

namespace veritune::protocol {

inline Recipe from_recipe(const probe::Recipe& recipe) {
  return {recipe.seed,    recipe.low,        recipe.high,  recipe.exponent,
          recipe.density, recipe.background, recipe.phase, recipe.odd};
}

inline probe::Recipe to_recipe(const Recipe& recipe) {
  return {recipe.seed(),    recipe.low(),        recipe.high(),  recipe.exponent(),
          recipe.density(), recipe.background(), recipe.phase(), recipe.odd()};
}

inline std::shared_ptr<ValuesT> values_of(const Tensor& tensor) {
  const std::span<float> elements = tensor.elements<float>();
  return format::make<ValuesT>(std::vector(elements.begin(), elements.end()));
}

}  // namespace veritune::protocol
