#include "compile/plan/generate.h"

#include <algorithm>

#include "codegen/codegen.h"
#include "codegen/source.h"
#include "loop/serialize.h"

namespace veritune {

std::shared_ptr<format::PackingT> to_format(const std::optional<Packing>& packing,
                                            const TensorType& type) {
  const auto width = static_cast<int64_t>(size_of(type.dtype));
  if (!packing) {
    return format::make<format::PackingT>(Shape{element_count(type.shape)}, Shape{1}, 0, width);
  }
  Shape strides;
  for (size_t axis = 0; axis < packing->shape.size(); ++axis) {
    strides.push_back(packing->source.coefficient(axis));
  }
  return format::make<format::PackingT>(packing->shape, strides, packing->source.constant(), width);
}

Code generate(const Kernel& kernel, const Lowered& lowered, const Machine& machine) {
  Code code = std::make_shared<format::CodeT>();
  code->tasks = lowered.function.task_count;
  code->width = static_cast<int64_t>(size_of(kernel.graph[kernel.result()].type.dtype));
  if (const std::optional<Accelerator>& device = machine.accelerator) {
    code->source = codegen::print_source(lowered.function, device->api);
    if (device->api == Api::vulkan) code->spirv = codegen::build_spirv(code->source);
    // Only OpenCL's drivers say themselves how much local memory a kernel takes.
    if (device->api != Api::opencl) code->scratch = lowered.function.scratch_bytes();
    code->items = lowered.function.item_count;
  } else {
    const loop::Function serial = loop::serialize(lowered.function);
    code->library = codegen::build_library(serial, machine.isa, machine.system);
    code->scratch = serial.scratch_bytes();
  }
  for (const ValueId input : kernel.graph.inputs()) {
    code->packings.push_back(
        to_format(lowered.packings[code->packings.size()], kernel.graph[input].type));
  }
  return code;
}

Code regenerate(const Kernel& kernel, const format::KernelT& stored, const Machine& machine) {
  const std::optional<Schedule> schedule = parse_schedule(stored.schedule);
  if (!schedule) throw InternalError("a kernel's schedule does not read back");
  Code code = generate(kernel, lower(kernel, *schedule), machine);
  const auto packing = [](const auto& it) { return format::to_packing(*it); };
  ensure(std::ranges::equal(code->packings, stored.code->packings, {}, packing, packing),
         "a schedule packs its weights alike on every target");
  return code;
}

}  // namespace veritune
