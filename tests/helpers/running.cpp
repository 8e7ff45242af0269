#include "helpers/running.h"

#include <cmath>

#include "helpers/models.h"
#include "reference/indexing.h"
#include "reference/reference.h"
#include "runtime/drivers.h"
#include "runtime/module.h"

namespace veritune::testing {
namespace {

void launch_on(const Accelerator& device, const format::CodeT& code,
               const std::vector<Tensor>& arguments, const Tensor& result) {
  const std::unique_ptr<gpu::Queue> queue = open_queue(device);
  std::vector<gpu::Buffer> buffers;
  std::vector<gpu::Location> operands;
  const auto add = [&](const Tensor& tensor) {
    operands.push_back({buffers.emplace_back(queue->allocate(tensor.bytes().size())).get(), 0});
    queue->write(operands.back(), tensor.bytes());
  };
  for (const Tensor& argument : arguments) {
    const probe::Packing packing = format::to_packing(*code.packings[operands.size()]);
    const Tensor packed({argument.dtype(), {packing.size()}});
    probe::pack(argument.dtype(), argument.bytes(), packing, packed.bytes());
    add(packed);
  }
  add(result);
  const gpu::Recording dispatch =
      queue->record({{queue->build(code), code.tasks, code.items, operands}});
  dispatch();
  queue->read(operands.back(), result.bytes());
}

}  // namespace

void launch(const format::CodeT& code, const std::vector<Tensor>& arguments, void* result,
            const Shape& lengths) {
  // What a damaged kernel finds just outside a buffer is NaN, not whatever the heap holds.
  constexpr int64_t margin = 4096;
  std::vector<Tensor> memory;
  const auto allocate = [&](DType dtype, int64_t size) {
    memory.push_back(Tensor::filled({dtype, {size + 2 * margin}}, NAN));
    return memory.back().bytes().subspan(margin * size_of(dtype), size * size_of(dtype));
  };
  std::vector<void*> buffers;
  for (const Tensor& argument : arguments) {
    probe::Packing packing = format::to_packing(*code.packings[buffers.size()]);
    if (packing.size() == 0) packing = probe::Packing::none(argument.size());
    const std::span<std::byte> packed = allocate(argument.dtype(), packing.size());
    probe::pack(argument.dtype(), argument.bytes(), packing, packed);
    buffers.push_back(packed.data());
  }
  buffers.push_back(result);
  ThreadPool pool(1);
  const LoadedKernel kernel(code);
  const std::vector<void*> scratch{
      allocate(DType::float32, kernel.scratch_size(lengths) / 4).data()};
  kernel.launch(pool, buffers.data(), scratch, lengths);
}

Tensor launch(const Kernel& kernel, const format::CodeT& code, const std::vector<Tensor>& arguments,
              const Machine& machine) {
  const Tensor whole =
      Tensor::filled({kernel.graph[kernel.result()].type.dtype, kernel.enclosing}, NAN);
  if (machine.accelerator) {
    launch_on(*machine.accelerator, code, arguments, whole);
  } else {
    launch(code, arguments, whole.bytes().data());
  }
  return reference::gather(whole, identity_access(kernel.shape().size()), kernel.shape());
}

double distance_from_reference(const Graph& model, const Compiled& compiled) {
  Random random(7);
  const std::vector<Tensor> inputs = normal_inputs(random, model);
  NamedTensors named;
  for (const ValueId input : model.inputs()) named.emplace(model[input].name, inputs[named.size()]);
  const NamedTensors actual = Module(compiled.artifact, 2).run(named);
  const std::vector<Tensor> expected = reference::evaluate(model, inputs, reference::Mode::wide);
  double worst = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double distance = relative_distance(actual.at(model.outputs()[i].name), expected[i]);
    worst = std::isnan(distance) ? INFINITY : std::max(worst, distance);
  }
  return worst;
}

}  // namespace veritune::testing
