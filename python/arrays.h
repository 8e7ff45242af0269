// Tensors, as they cross between Python and C++.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "gil.h"
#include "gpu_array.h"
#include "support/text.h"
#include "tensor/tensor.h"

namespace veritune::python {

using Array = nanobind::ndarray<nanobind::ro, nanobind::c_contig, nanobind::device::cpu>;

/// NumPy has no bfloat16 of its own, so arrays cross as their dtype's name and their bits.
using Arrays = std::map<std::string, std::pair<std::string, Array>>;

inline NamedTensors borrow(const Arrays& arrays) {
  NamedTensors tensors;
  for (const auto& [name, typed] : arrays) {
    const auto& [dtype_name, array] = typed;
    const std::optional<DType> dtype = dtype_named(dtype_name);
    if (!dtype || size_of(*dtype) != array.itemsize()) {
      throw InputError("input {} has dtype {}, which no model takes", quote(name), dtype_name);
    }
    const Tensor tensor = Tensor::borrow(
        {*dtype, {array.shape_ptr(), array.shape_ptr() + array.ndim()}}, array.data());
    validate_shape(tensor.shape());
    tensors[name] =
        *dtype == DType::boolean ? Tensor::from_bytes(tensor.type(), tensor.bytes()) : tensor;
  }
  return tensors;
}

inline NamedTensors copies_of(NamedTensors tensors) {
  for (auto& [name, tensor] : tensors) tensor = Tensor::from_bytes(tensor.type(), tensor.bytes());
  return tensors;
}

/// An array of unsigned integers, which shares the tensor's elements.
inline nanobind::object bits_of(const Tensor& tensor) {
  const nanobind::capsule owner(new Tensor(tensor),
                                [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return with_bits_type(tensor.dtype(), [&]<class Bits>(Bits) {
    return nanobind::object(nanobind::ndarray<nanobind::numpy, Bits>(
                                tensor.bytes().data(), shape.size(), shape.data(), owner)
                                .cast());
  });
}

/// From pairs of a name and a tensor. The arrays share their elements.
template <class Named>
nanobind::dict arrays_of(const Named& outputs) {
  nanobind::dict arrays;
  for (const auto& [name, tensor] : outputs) {
    if (tensor.home() != nullptr) {
      arrays[to_python(name)] = GpuArray{tensor};
      continue;
    }
    arrays[to_python(name)] = nanobind::make_tuple(name_of(tensor.dtype()), bits_of(tensor));
  }
  return arrays;
}

}  // namespace veritune::python
