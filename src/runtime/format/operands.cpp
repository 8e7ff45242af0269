#include "runtime/format/operands.h"

namespace veritune {

void list_operands(const format::ModelT& model, const format::StepT& launch,
                   const format::Numbers& numbers, std::vector<ByteRange>& operands) {
  const format::KernelT& kernel = *model.kernels.at(launch.kernel);
  const auto& packings = kernel.code->packings;
  operands.clear();
  for (const format::Slot& slot : launch.slots) {
    const format::PackingT* packing =
        operands.size() < packings.size() ? packings[operands.size()].get() : nullptr;
    const int64_t width = packing != nullptr ? packing->width : kernel.code->width;
    const int64_t size = packing != nullptr ? format::packed_size(*packing) : kernel.span * width;
    const int64_t begin = numbers(slot.offset());
    const int64_t bytes = launch.sizes.empty() ? size : numbers(launch.sizes.at(operands.size()));
    operands.push_back({slot.space(), slot.port(), begin, begin + bytes, width});
  }
}

std::vector<ByteRange> operands_of(const format::ModelT& model, const format::StepT& launch,
                                   const format::Numbers& numbers) {
  std::vector<ByteRange> operands;
  list_operands(model, launch, numbers, operands);
  return operands;
}

std::shared_ptr<format::StepT> with_weights_moved(format::StepT step,
                                                  const std::function<int64_t(int64_t)>& moved) {
  const auto relocated = [&](const format::Slot& slot) {
    if (slot.space() != format::Space::weights) return slot;
    return format::Slot(moved(slot.offset()), 0, slot.space());
  };
  if (step.requirement) {
    step.requirement = std::make_shared<format::RequirementT>(*step.requirement);
    step.requirement->violation =
        std::make_shared<format::Slot>(relocated(*step.requirement->violation));
  } else if (step.loop) {
    step.loop = std::make_shared<format::LoopT>(*step.loop);
    for (format::Copy& copy : step.loop->before) {
      copy = {relocated(copy.from()), copy.to(), copy.size(), copy.stride()};
    }
  }
  for (format::Slot& slot : step.slots) slot = relocated(slot);
  return std::make_shared<format::StepT>(std::move(step));
}

}  // namespace veritune
