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
          {needles.stride, needles.period, needles.position, needles.value},
          recipe.wild};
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
          {needles.stride(), needles.period(), needles.position(), needles.value()},
          recipe.wild()};
}

inline std::shared_ptr<AcceleratorT> from_accelerator(const veritune::Accelerator& it) {
  return format::make<AcceleratorT>(
      it.name, it.platform, it.driver, static_cast<uint8_t>(it.family), it.is_gpu, it.units,
      it.lanes, it.largest_group, it.local_memory, it.largest_allocation, it.argument_bytes,
      it.accuracy.rounds_division, it.accuracy.keeps_subnormals, it.has_float64);
}

inline veritune::Accelerator to_accelerator(const AcceleratorT& it) {
  return {it.name,           it.platform,
          it.driver,         static_cast<Family>(it.family),
          it.is_gpu,         it.units,
          it.lanes,          it.largest_group,
          it.local_memory,   it.largest_allocation,
          it.argument_bytes, {it.rounds_division, it.keeps_subnormals},
          it.has_float64};
}

inline std::shared_ptr<TensorsT> to_message(const std::vector<Tensor>& tensors) {
  auto message = std::make_shared<TensorsT>();
  for (const Tensor& tensor : tensors) {
    message->tensors.push_back(format::make<ValuesT>(format::to_vector(tensor.bytes())));
  }
  return message;
}

inline std::vector<Tensor> from_message(const TensorsT& message, const Signature& ports) {
  std::vector<Tensor> tensors;
  for (const Port& port : ports) {
    const std::vector<uint8_t>& bytes = message.tensors.at(tensors.size())->bytes;
    tensors.push_back(Tensor::from_bytes(port.type, std::as_bytes(std::span(bytes))));
  }
  return tensors;
}

inline DType dtype_of(const InstallT& probes, size_t buffer) {
  return static_cast<DType>(probes.dtypes.at(buffer));
}

inline DType result_dtype(const InstallT& probes) {
  return dtype_of(probes, probes.sizes.size());
}

/// A probe's answer, as a vector that lives as long as the probe.
inline Tensor answer_of(const InstallT& probes, size_t probe) {
  const std::vector<uint8_t>& bytes = probes.probes.at(probe)->expected;
  const DType dtype = result_dtype(probes);
  return Tensor::borrow({dtype, {static_cast<int64_t>(bytes.size() / size_of(dtype))}},
                        bytes.data());
}

}  // namespace veritune::protocol
