#include "schedule/space/obstacles.h"

#include <algorithm>

namespace veritune {

bool has_type(const OptionalTypes& has, DType dtype) {
  switch (size_of(dtype)) {
    case 1: return has.int8;
    case 2: return has.int16;
    case 8: return is_float(dtype) ? has.float64 : has.int64;
    default: return true;
  }
}

bool fits_in_a_buffer(int64_t count, DType dtype, const Accelerator& device) {
  constexpr int64_t most_elements = (int64_t{1} << 31) - (int64_t{1} << 16);
  return count <= std::min(4 * device.largest_tensor() / static_cast<int64_t>(size_of(dtype)),
                           most_elements);
}

std::optional<std::string> obstacle_to(const Kernel& kernel, const Accelerator& device) {
  const Graph& graph = kernel.graph;
  for (ValueId value = 0; value < graph.size(); ++value) {
    const DType dtype = graph[value].type.dtype;
    const bool is_result = value == kernel.result();
    const bool is_operand = is_result || graph[value].is<Input>();
    if (!has_type(device.has, dtype) && (is_operand || dtype != DType::boolean)) {
      return fmt::format("the device lacks {}", name_of(dtype));
    }
    const int64_t count = element_count(is_result ? kernel.enclosing : graph[value].shape());
    if (is_operand && !fits_in_a_buffer(count, dtype, device)) {
      return "a tensor is too large for the device";
    }
  }
  if (std::ssize(graph.inputs()) >= device.most_operands) {
    return "it has too many tensors for the device";
  }
  return std::nullopt;
}

}  // namespace veritune
