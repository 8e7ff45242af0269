#include "cli/io/inputs.h"

#include <algorithm>

#include "import/onnx/test_data.h"
#include "records/store.h"
#include "support/log.h"
#include "support/os/files.h"
#include "support/text.h"
#include "tensor/io/image.h"
#include "tensor/io/npy.h"
#include "tensor/io/npz.h"

namespace veritune::cli {
namespace {

namespace fs = std::filesystem;

/// One way to read `[NAME=]PATH`.
struct Source {
  std::string name;
  fs::path path;
};

/// The whole text as a path, and then its split at each "=".
std::vector<Source> readings_of(const std::string& text) {
  std::vector<Source> readings{{"", text}};
  for (size_t at = 0; (at = text.find('=', at + 1)) != std::string::npos;) {
    readings.push_back({text.substr(0, at), text.substr(at + 1)});
  }
  return readings;
}

bool is_present(const Source& source) {
  std::error_code ignored;
  return fs::exists(source.path, ignored);
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

/// Null if there is none.
const Declaration* input_named(const Declarations& inputs, const std::string& name) {
  const auto found = std::ranges::find_if(
      inputs, [&](const Declaration& input) { return input.name == name || input.owns(name); });
  return found == inputs.end() ? nullptr : &*found;
}

/// Names and paths may both hold "=", so the model's names and the files that exist decide.
Source source_of(const std::string& text, const Declarations& inputs) {
  const std::vector<Source> readings = readings_of(text);
  std::vector<Source> declared;
  std::ranges::copy_if(readings, std::back_inserter(declared), [&](const Source& source) {
    return source.name.empty() || input_named(inputs, source.name) != nullptr;
  });
  std::vector<Source> present;
  std::ranges::copy_if(declared, std::back_inserter(present), is_present);
  if (present.size() > 1) {
    throw InputError("--inputs {} could mean the file {} or {}; start the path with ./ or /",
                     quote(text), quote(present[0].path.string()), quote(present[1].path.string()));
  }
  if (!present.empty()) return present[0];
  if (const auto misnamed = std::ranges::find_if(readings, is_present);
      misnamed != readings.end()) {
    require_known_input(misnamed->name, required_names(inputs));
  }
  return declared.back();
}

/// What is known of the tensor called `name`, or of the lone input if the name is empty.
Declaration target_of(const Declarations& inputs, const std::string& name) {
  const std::vector<std::string> required = required_names(inputs);
  if (name.empty() && required.size() != 1) {
    throw InputError(
        "data with no name suits a model with one input, and this has {}{}{}; write --inputs "
        "NAME=FILE",
        required.size(), required.empty() ? "" : ": ", join(required, ", ", quote));
  }
  const Declaration* input = input_named(inputs, name.empty() ? required[0] : name);
  if (input == nullptr) return {name};  // for `admitted` to refuse
  if (name.empty() || name == input->name) return *input;
  return {name, input->dtype, input->dimensions};
}

/// Whether the channels are the last axis. Nothing unless exactly one of the two places fits.
std::optional<bool> has_channels_last(const Declaration& input) {
  if (!input.dimensions || input.dimensions->size() < 3) return std::nullopt;
  const auto fits = [](const Dimension& axis) {
    return axis.extent == 1 || axis.extent == 3 || axis.extent == 4;
  };
  const bool last_fits = fits(input.dimensions->back());
  return fits(input.dimensions->end()[-3]) == last_fits ? std::nullopt : std::optional(last_fits);
}

/// The input, with the shape that --shape gives it.
Declaration with_given_shape(Declaration input, const Arguments& arguments) {
  const std::vector<InputShapes> variants = parse_shapes(arguments.shapes);
  if (!variants[0].contains(input.name)) return input;
  const Shape& shape = variants[0].at(input.name);
  if (std::ranges::any_of(
          variants, [&](const InputShapes& other) { return other.at(input.name) != shape; })) {
    throw InputError("an image takes one shape, and --shape gives {} several", quote(input.name));
  }
  if (!input.admits(shape)) {
    throw InputError("--shape gives {} the shape {}, but the model takes {}", quote(input.name),
                     to_string(shape), shape_text(input));
  }
  input.dimensions = declarations_of({{input.name, {.shape = shape}}})[0].dimensions;
  return input;
}

void add_statistics(ImageFormat& format, const Arguments& arguments) {
  const auto numbers = [](std::string_view option, const std::string& text,
                          const std::vector<double>& imagenet) {
    return text == "imagenet" ? imagenet : parse_numbers(option, text);
  };
  if (!arguments.mean.empty()) {
    format.mean = numbers("--mean", arguments.mean, {0.485, 0.456, 0.406});
  }
  if (!arguments.deviation.empty()) {
    format.deviation = numbers("--std", arguments.deviation, {0.229, 0.224, 0.225});
  }
  if (std::ranges::max(format.mean) > 1) {
    warn("--mean is over 1, but applies to an image that is scaled to 0..1");
  }
  if (arguments.mean == "imagenet" && arguments.deviation.empty()) {
    warn("--mean imagenet usually goes with --std imagenet");
  }
}

Tensor image_for(const Declaration& declared, std::string_view content,
                 const Arguments& arguments) {
  const Declaration input = with_given_shape(declared, arguments);
  const std::vector<Dimension> axes = input.dimensions.value_or(std::vector<Dimension>());
  const size_t rank = axes.size();
  std::optional<bool> channels_last = has_channels_last(declared);
  if (!channels_last) channels_last = has_channels_last(input);
  if (rank != 2 && (!channels_last || rank > 4 || (rank == 4 && axes[0].extent.value_or(1) != 1))) {
    throw InputError(
        "input {} has the shape {}, and an image needs HxW, [1x]CxHxW or [1x]HxWxC, where only C "
        "is 1, 3 or 4{}",
        quote(input.name), shape_text(input), input.fixed_shape() ? "" : "; fix it with --shape");
  }
  ImageFormat format{.dtype = input.dtype.value_or(DType::float32),
                     .channels_last = channels_last.value_or(false),
                     .short_side = arguments.resize};
  const size_t height_axis = rank - (format.channels_last ? 3 : 2);
  format.channels = rank == 2 ? 1 : axes[rank - (format.channels_last ? 1 : 3)].extent.value_or(1);
  format.height = axes[height_axis].extent;
  format.width = axes[height_axis + 1].extent;
  add_statistics(format, arguments);
  const Tensor image = decode_image(content, format);
  const Shape batch = concatenate({1}, image.shape());
  return image.reshaped({batch.end() - static_cast<ptrdiff_t>(rank), batch.end()});
}

NamedTensors decode(const InputFile& file, const Source& source, const Declarations& inputs,
                    const Arguments& arguments) {
  if (is_npz(file.head())) {
    NamedTensors arrays = read_npz(file);
    if (source.name.empty()) return arrays;
    if (arrays.size() != 1) {
      throw InputError("it holds {} arrays, and only one can be called {}", arrays.size(),
                       quote(source.name));
    }
    return {{source.name, arrays.begin()->second}};
  }
  if (is_npy(file.head())) return {{target_of(inputs, source.name).name, read_npy(file)}};
  const Pages bytes = onnx::read_message(file);
  const std::string_view content = as_text(bytes.bytes());
  if (is_image(content)) {
    const Declaration input = target_of(inputs, source.name);
    return {{input.name, image_for(input, content, arguments)}};
  }
  if (const std::optional<std::string> stored = onnx::stored_name(content, inputs)) {
    return onnx::decode_value(
        content, target_of(inputs, source.name.empty() ? *stored : source.name), source.path);
  }
  throw InputError(
      "it is not an .npz archive, an .npy array, a whole ONNX tensor, a PNG or a JPEG");
}

}  // namespace

std::optional<NamedTensors> read_inputs(const Arguments& arguments, const Declarations& inputs) {
  if (arguments.inputs.empty()) return std::nullopt;
  NamedTensors tensors;
  const auto add = [&](NamedTensors more) {
    tensors.merge(more);
    if (!more.empty()) throw InputError("input {} is given twice", quote(more.begin()->first));
  };
  bool has_image = false;
  for (const std::string& text : arguments.inputs) {
    const Source source = source_of(text, inputs);
    if (source.name.empty() && is_folder(source.path)) {
      add(onnx::read_test_data(source.path, inputs));
      continue;
    }
    const InputFile file(source.path);
    has_image = has_image || is_image(file.head());
    try {
      add(decode(file, source, inputs, arguments));
    } catch (const InputError& error) {
      throw InputError("cannot use {}: {}", quote(source.path.string()), error.what());
    }
  }
  if (!has_image && (arguments.resize || !arguments.mean.empty() || !arguments.deviation.empty())) {
    throw InputError("--resize, --mean and --std apply to images, and --inputs names none");
  }
  return admitted(inputs, std::move(tensors));
}

std::pair<std::string, fs::path> split_result(const std::string& text) {
  const std::vector<Source> readings = readings_of(text);
  const auto labelled = std::find_if(readings.begin() + 1, readings.end(), is_present);
  if (labelled != readings.end()) return {labelled->name, labelled->path};
  if (readings.size() == 1 || is_present(readings[0])) return {fs::path(text).stem(), text};
  return {readings[1].name, readings[1].path};
}

std::vector<fs::path> files_read(const Arguments& arguments) {
  std::vector<fs::path> files{arguments.file,
                              arguments.db.empty() ? default_store_path() : fs::path(arguments.db)};
  for (const std::string& text : arguments.results) files.push_back(split_result(text).second);
  if (!arguments.labels.empty()) files.emplace_back(arguments.labels);
  for (const std::string& text : arguments.inputs) {
    for (const Source& source : readings_of(text)) {
      if (is_present(source)) files.push_back(source.path);
      if (!is_folder(source.path)) continue;
      for (const auto& numbered : onnx::test_data_files(source.path)) {
        files.push_back(numbered.second);
      }
    }
  }
  return files;
}

}  // namespace veritune::cli
