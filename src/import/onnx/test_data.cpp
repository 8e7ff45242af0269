#include "import/onnx/test_data.h"

#include <algorithm>
#include <charconv>
#include <climits>

#include "import/onnx/external_data.h"
#include "import/onnx/tensor.h"
#include "onnx-data.pb.h"
#include "support/log.h"
#include "support/os/files.h"
#include "support/text.h"

namespace veritune::onnx {
namespace {

namespace fs = std::filesystem;

template <class Message>
std::optional<Message> parse(std::string_view content) {
  Message message;
  if (content.size() > INT_MAX ||
      !message.ParseFromArray(content.data(), static_cast<int>(content.size()))) {
    return std::nullopt;
  }
  return message;
}

std::optional<proto::TensorProto> parse_tensor(std::string_view content) {
  std::optional<proto::TensorProto> tensor = parse<proto::TensorProto>(content);
  if (tensor && (tensor->data_type() == 0 || tensor->has_segment())) tensor.reset();
  return tensor;
}

/// On the wire, an optional is a sequence of at most one item.
std::optional<proto::SequenceProto> parse_container(std::string_view content) {
  std::optional<proto::SequenceProto> container = parse<proto::SequenceProto>(content);
  if (!container) return std::nullopt;
  if (container->sequence_values_size() == 1 && container->tensor_values().empty()) {
    proto::SequenceProto inner = std::move(*container->mutable_sequence_values(0));
    inner.set_name(container->name());
    container = std::move(inner);
  }
  const bool holds_only_tensors =
      container->has_elem_type() && container->unknown_fields().empty() &&
      container->sparse_tensor_values().empty() && container->sequence_values().empty() &&
      container->map_values().empty() && container->optional_values().empty();
  if (!holds_only_tensors) container.reset();
  return container;
}

Tensor tensor_from(const proto::TensorProto& source, const std::optional<fs::path>& path) {
  if (source.data_location() != proto::TensorProto::EXTERNAL) return convert_tensor(source);
  return read_external_data({&source}, path).tensors.at(&source);
}

bool may_be_container(const Declaration& input) {
  return input.is_sequence || input.is_optional;
}

const Declaration& input_for(const Declarations& inputs, const std::string& name, size_t position) {
  const auto named = std::ranges::find(inputs, name, &Declaration::name);
  if (named != inputs.end()) return *named;
  size_t required = 0;
  for (const Declaration& input : inputs) {
    if (input.is_optional || required++ != position) continue;
    if (!name.empty()) {
      warn(fmt::format("the model has no input {}, so input_{}.pb goes to {} by its position",
                       quote(name), position, quote(input.name)));
    }
    return input;
  }
  throw InputError("it names none of the model's inputs, and the model requires only {}", required);
}

}  // namespace

Pages read_message(const InputFile& file) {
  if (file.size() > INT_MAX) {
    throw InputError("it is over 2 GB, which is the limit for all but .npy and .npz files");
  }
  return read_file(file);
}

std::optional<std::string> stored_name(std::string_view content, const Declarations& inputs) {
  if (std::ranges::any_of(inputs, may_be_container)) {
    if (const auto container = parse_container(content)) return container->name();
  }
  if (const auto tensor = parse_tensor(content)) return tensor->name();
  return std::nullopt;
}

NamedTensors decode_value(std::string_view content, const Declaration& input,
                          const std::optional<fs::path>& path) {
  if (const auto container = may_be_container(input) ? parse_container(content) : std::nullopt) {
    if (!input.is_sequence && container->tensor_values_size() > 1) {
      throw InputError("it is a sequence, and input {} is a tensor", quote(input.name));
    }
    NamedTensors items;
    for (const proto::TensorProto& item : container->tensor_values()) {
      items.emplace(input.is_sequence ? input.item_name(items.size()) : input.name,
                    tensor_from(item, path));
    }
    return items;
  }
  const std::optional<proto::TensorProto> tensor = parse_tensor(content);
  if (!tensor) throw InputError("it is not an ONNX tensor, or is truncated");
  return {{input.name, tensor_from(*tensor, path)}};
}

std::map<size_t, fs::path> test_data_files(const fs::path& folder) {
  std::map<size_t, fs::path> files;
  for (const fs::path& place : {folder, folder / "test_data_set_0"}) {
    std::error_code error;
    for (fs::directory_iterator entry(place, error), end; entry != end; entry.increment(error)) {
      const std::string name = entry->path().filename().string();
      size_t number = 0;
      std::from_chars(name.data() + (name.find('_') + 1), name.data() + name.size(), number);
      if (name == fmt::format("input_{}.pb", number)) files[number] = entry->path();
    }
    if (!files.empty()) break;
  }
  return files;
}

NamedTensors read_test_data(const fs::path& folder, const Declarations& inputs) {
  const std::map<size_t, fs::path> files = test_data_files(folder);
  if (files.empty() && first_open_input(inputs, {}) != nullptr) {
    throw InputError("the folder {} has no input_0.pb, and no test_data_set_0 with one",
                     quote(folder.string()));
  }
  NamedTensors tensors;
  for (const auto& [position, path] : files) {
    const InputFile file(path);
    try {
      const Pages bytes = read_message(file);
      const std::string_view content = as_text(bytes.bytes());
      const Declaration& input =
          input_for(inputs, stored_name(content, inputs).value_or(""), position);
      NamedTensors more = decode_value(content, input, path);
      tensors.merge(more);
      if (!more.empty()) throw InputError("input {} is given twice", quote(input.name));
    } catch (const InputError& error) {
      throw InputError("cannot read {}: {}", quote(path.string()), error.what());
    }
  }
  return tensors;
}

}  // namespace veritune::onnx
