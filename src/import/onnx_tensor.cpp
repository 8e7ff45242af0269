#include "import/onnx_tensor.h"

#include <charconv>
#include <cstring>
#include <map>

#include "import/onnx_dtype.h"
#include "support/files.h"
#include "support/text.h"

namespace veritune::onnx {
namespace {

namespace fs = std::filesystem;

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

fs::path resolve_location(const std::string& location, const fs::path& model) {
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path());
  std::error_code error;
  fs::path file = fs::weakly_canonical(folder / location, error);
  // A download cache links both the model and its data into one other folder.
  const bool stays =
      lies_in((folder / location).lexically_normal(), folder) &&
      (lies_in(file, folder) || file.parent_path() == fs::canonical(model).parent_path());
  if (error) throw InputError("its external data {}: {}", quote(location), error.message());
  if (fs::path(location).is_absolute() || !stays) {
    throw InputError("its external data {} is outside the model's folder", quote(location));
  }
  if (!fs::exists(file, error)) {
    throw InputError("its external data {} is missing from {}", quote(location),
                     quote(folder.string()));
  }
  return file;
}

void require_size(uint64_t found, int64_t needed, std::string_view unit, const TensorType& type) {
  if (found != static_cast<uint64_t>(needed)) {
    throw InputError("it has {} {}, but {} needs {}", found, unit, to_string(type), needed);
  }
}

Tensor read_external(const proto::TensorProto& source, const TensorType& type,
                     const std::optional<fs::path>& model) {
  std::map<std::string, std::string> fields;
  for (const auto& entry : source.external_data()) fields[entry.key()] = entry.value();
  const auto number = [&](const std::string& key, uint64_t value) {
    const std::string& text = fields[key];
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, value);
    if (!text.empty() && (parsed.ec != std::errc() || parsed.ptr != end)) {
      throw InputError("its external data has the {} {}", key, quote(text));
    }
    return value;
  };
  const std::string location = fields["location"];
  if (!model) {
    throw InputError("its data is in the external file {}; pass the model by its path",
                     quote(location));
  }
  const InputFile file(resolve_location(location, *model));
  const uint64_t offset = number("offset", 0);
  const uint64_t length = number("length", type.byte_count());
  require_size(length, type.byte_count(), "bytes", type);
  if (offset > file.size() || length > file.size() - offset) {
    throw InputError("its external data {} is truncated", quote(location));
  }
  Tensor tensor(type);
  file.read(offset, tensor.bytes());
  return tensor;
}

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

Tensor read_elements(const proto::TensorProto& source, const std::optional<fs::path>& model,
                     const std::shared_ptr<const void>& owner) {
  const TensorType type{dtype_from_code(source.data_type()),
                        {source.dims().begin(), source.dims().end()}};
  validate_shape(type.shape);
  if (source.data_location() == proto::TensorProto::EXTERNAL) {
    return read_external(source, type, model);
  }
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

Tensor convert_tensor(const proto::TensorProto& source, const std::optional<fs::path>& model,
                      const std::shared_ptr<const void>& owner) {
  try {
    const Tensor tensor = read_elements(source, model, owner);
    return tensor.dtype() == DType::boolean ? Tensor::from_bytes(tensor.type(), tensor.bytes())
                                            : tensor;
  } catch (const InputError& error) {
    throw InputError("tensor {}: {}", quote(source.name()), error.what());
  }
}

}  // namespace veritune::onnx
