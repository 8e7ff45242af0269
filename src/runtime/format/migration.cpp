#include "runtime/format/migration.h"

namespace veritune {
namespace {

int64_t in_bytes(int64_t count, int64_t width = 4) {
  if (__builtin_mul_overflow(count, width, &count)) throw InputError("its metadata is damaged");
  return count;
}

}  // namespace

void convert_to_bytes(format::ModelT& model) {
  model.arena = in_bytes(model.arena);
  for (const auto& kernel : model.kernels) {
    kernel->code->scratch = in_bytes(kernel->code->scratch);
    if (kernel->scalar) kernel->scalar->scratch = in_bytes(kernel->scalar->scratch);
  }
  for (const auto& step : model.steps) {
    if (!format::is_launch(*step)) continue;
    if (step->kernel >= model.kernels.size()) throw InputError("its metadata is damaged");
    const format::CodeT& code = *model.kernels[step->kernel]->code;
    for (size_t i = 0; i < step->slots.size(); ++i) {
      format::Slot& slot = step->slots[i];
      const int64_t width = i < code.packings.size() ? code.packings[i]->width : code.width;
      slot = {in_bytes(slot.offset(), width), slot.port(), slot.space()};
    }
  }
  for (const auto& expected : model.answer->outputs) {
    const std::vector<float> values = std::exchange(expected->values, {});
    if (!values.empty()) expected->bytes = format::to_vector(std::as_bytes(std::span(values)));
  }
}

}  // namespace veritune
