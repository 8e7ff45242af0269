#include "diagnose/result_file.h"

#include "import/test_data.h"
#include "support/files.h"
#include "support/text.h"
#include "tensor/npy.h"
#include "tensor/npz.h"

namespace veritune::diagnose {
namespace {

NamedTensors decode_result(const std::filesystem::path& path, std::string_view content,
                           const Declarations& outputs) {
  if (is_npz(content)) return decode_npz(content);
  const std::optional<std::string> stored =
      is_npy(content) ? "" : onnx::stored_name(content, outputs);
  if (!stored) throw InputError("it is not an .npz archive, an .npy array or a whole ONNX tensor");
  if (outputs.size() != 1) {
    throw InputError("it holds one array, and the model has {} outputs; numpy.savez writes several",
                     outputs.size());
  }
  if (is_npy(content)) return {{outputs[0].name, decode_npy(content)}};
  return onnx::decode_value(content, outputs[0], path);
}

}  // namespace

NamedTensors read_result(const std::filesystem::path& path, const Declarations& outputs) {
  const Pages content = read_file(path);
  try {
    return decode_result(path, as_text(content.bytes()), outputs);
  } catch (const InputError& error) {
    throw InputError("cannot use {}: {}", quote(path.string()), error.what());
  }
}

}  // namespace veritune::diagnose
