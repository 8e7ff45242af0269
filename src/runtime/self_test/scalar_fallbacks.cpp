#include "runtime/self_test/scalar_fallbacks.h"

#include "runtime/format/probes.h"
#include "support/arithmetic.h"

namespace veritune {
namespace {

Block repacked(const std::byte* weight, const format::KernelT& kernel, size_t argument) {
  const probe::Packing from = format::to_packing(*kernel.code->packings.at(argument));
  const probe::Packing to = format::to_packing(*kernel.scalar->packings.at(argument));
  const DType dtype = format::dtype_of(*kernel.probes, argument);
  const size_t width = size_of(dtype);
  const Pages source(kernel.probes->sizes.at(argument) * width);
  probe::unpack(width, {weight, from.size() * width}, from, source.bytes());
  const auto packed = std::make_shared<const Pages>(to.size() * width);
  probe::pack(dtype, source.bytes(), to, packed->bytes());
  return {{packed, packed->data()}, std::ssize(packed->bytes())};
}

/// Returns its offset.
int64_t append_block(Blocks& blocks, Block block) {
  const auto& [start, last] = *blocks.rbegin();
  return blocks.emplace(round_up(start + last.size, 64), std::move(block)).first->first;
}

}  // namespace

format::KernelT scalar_fallback_of(format::KernelT kernel) {
  kernel.code = std::exchange(kernel.scalar, nullptr);
  kernel.schedule = std::exchange(kernel.scalar_schedule, "");
  return kernel;
}

Artifact with_scalar_fallbacks(const Artifact& artifact, const Swaps& swaps) {
  format::ModelT model = artifact.model();
  Blocks weights = artifact.weights();
  for (auto& step : model.steps) {
    if (!format::is_launch(*step) || !swaps.contains(step->kernel)) continue;
    const format::KernelT& kernel = *model.kernels.at(step->kernel);
    step = std::make_shared<format::StepT>(*step);
    for (size_t i = 0; i < kernel.code->packings.size(); ++i) {
      const format::PackingT& packing = *kernel.code->packings[i];
      if (format::to_packing(packing) == format::to_packing(*kernel.scalar->packings.at(i))) {
        continue;
      }
      format::Slot& slot = step->slots.at(i);
      ensure(slot.space() == format::Space::weights, "only weights are packed");
      const Block block = repacked(artifact.weights_at(slot.offset()), kernel, i);
      slot = {append_block(weights, block), 0, format::Space::weights};
    }
  }
  for (const auto& [number, reason] : swaps) {
    std::shared_ptr<format::KernelT>& kernel = model.kernels.at(number);
    kernel = std::make_shared<format::KernelT>(scalar_fallback_of(*kernel));
    model.fallbacks.push_back(format::make<format::FallbackT>(
        kernel->description, reason + ", in the self-test", kernel->schedule));
  }
  return {std::move(model), std::move(weights)};
}

}  // namespace veritune
