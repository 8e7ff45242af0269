#include "diagnose/runner/result_file.h"

#include "import/onnx/test_data.h"
#include "support/os/files.h"
#include "support/text.h"
#include "tensor/io/npy.h"
#include "tensor/io/npz.h"

namespace veritune::diagnose {
namespace {

NamedTensors decode_result(const InputFile& file, const Declarations& outputs) {
  if (is_npz(file.head())) return read_npz(file);
  const bool is_array = is_npy(file.head());
  const Pages message = is_array ? Pages() : onnx::read_message(file);
  const std::string_view content = as_text(message.bytes());
  const std::optional<std::string> stored = is_array ? "" : onnx::stored_name(content, outputs);
  if (!stored) throw InputError("it is not an .npz archive, an .npy array or a whole ONNX tensor");
  if (outputs.size() != 1) {
    throw InputError("it holds one array, and the model has {} outputs; numpy.savez writes several",
                     outputs.size());
  }
  if (is_array) return {{outputs[0].name, read_npy(file)}};
  return onnx::decode_value(content, outputs[0], file.path());
}

}  // namespace

NamedTensors read_result(const std::filesystem::path& path, const Declarations& outputs) {
  const InputFile file(path);
  try {
    return decode_result(file, outputs);
  } catch (const InputError& error) {
    throw InputError("cannot use {}: {}", quote(path.string()), error.what());
  }
}

}  // namespace veritune::diagnose
