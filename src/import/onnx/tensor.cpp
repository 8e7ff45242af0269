#include "import/onnx/tensor.h"

#include <cstring>

#include "import/onnx/dtype.h"
#include "support/os/files.h"

namespace veritune::onnx {
namespace {

/// Narrow dtypes are stored one to a wider field, in its low bytes.
template <class Field>
Tensor read_field(const Field& field, const TensorType& type) {
  require_size(field.size(), element_count(type.shape), "elements", type);
  Tensor tensor(type);
  const size_t width = size_of(type.dtype);
  for (int index = 0; index < field.size(); ++index) {
    std::memcpy(&tensor.bytes()[index * width], &field[index], width);
  }
  return tensor;
}

Tensor read_elements(const proto::TensorProto& source, const std::shared_ptr<const void>& owner) {
  ensure(source.data_location() != proto::TensorProto::EXTERNAL, "external data has been read");
  const TensorType type = type_of(source);
  if (source.has_raw_data()) {
    require_size(source.raw_data().size(), type.byte_count(), "bytes", type);
    return owner ? Tensor::borrow(type, source.raw_data().data(), owner)
                 : Tensor::from_bytes(type, as_bytes(source.raw_data()));
  }
  switch (type.dtype) {
    case DType::float32: return read_field(source.float_data(), type);
    case DType::float64: return read_field(source.double_data(), type);
    case DType::int64: return read_field(source.int64_data(), type);
    case DType::uint32:
    case DType::uint64: return read_field(source.uint64_data(), type);
    default: return read_field(source.int32_data(), type);
  }
}

}  // namespace

TensorType type_of(const proto::TensorProto& source) {
  TensorType type{dtype_from_code(source.data_type()),
                  {source.dims().begin(), source.dims().end()}};
  validate_shape(type.shape);
  return type;
}

void require_size(uint64_t found, int64_t needed, std::string_view unit, const TensorType& type) {
  if (found != static_cast<uint64_t>(needed)) {
    throw InputError("it has {} {}, but {} needs {}", found, unit, to_string(type), needed);
  }
}

Tensor convert_tensor(const proto::TensorProto& source, const std::shared_ptr<const void>& owner) {
  const Tensor tensor = naming_tensor(source, [&] { return read_elements(source, owner); });
  return tensor.dtype() == DType::boolean ? Tensor::from_bytes(tensor.type(), tensor.bytes())
                                          : tensor;
}

}  // namespace veritune::onnx
