#include "runtime/offload.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace veritune {

Offload::Offload(const Artifact& artifact)
    : model_(artifact.model()), queue_(opencl::find_device(model_.accelerator, model_.driver)) {
  for (const auto& kernel : model_.kernels) {
    programs_.push_back(format::is_offloaded(*kernel->code) ? queue_.build(*kernel->code)
                                                            : nullptr);
  }
  allocate_banks();
  for (const auto& step : model_.steps) {
    std::vector<opencl::Location>& locations = locations_.emplace_back();
    if (!programs_.at(step->kernel)) continue;
    for (const Stretch& operand : operands_of(*step)) {
      const Bank& bank = banks_under(operand).front();
      locations.push_back(
          {bank.buffer.get(), static_cast<size_t>(operand.begin - bank.stretch.begin)});
    }
  }
  move_all(Direction::to_device, format::Space::weights,
           [&](const format::Slot&) { return artifact.weights().data(); });
}

std::vector<Offload::Stretch> Offload::operands_of(const format::StepT& step) const {
  const format::KernelT& kernel = *model_.kernels.at(step.kernel);
  const auto& packings = kernel.code->packings;
  std::vector<Stretch> operands;
  for (const format::Slot& slot : step.slots) {
    const size_t position = operands.size();
    const int64_t size =
        position < packings.size() ? format::to_packing(*packings[position]).size() : kernel.span;
    operands.push_back({slot.space(), slot.port(), slot.offset(), slot.offset() + size});
  }
  return operands;
}

void Offload::allocate_banks() {
  std::set<Stretch> used;
  for (const auto& step : model_.steps) {
    if (!programs_.at(step->kernel)) continue;
    for (const Stretch& operand : operands_of(*step)) used.insert(operand);
  }
  for (const Stretch& stretch : used) {
    if (banks_under(stretch).empty()) banks_.push_back({stretch, nullptr});
    banks_.back().stretch.end = std::max(banks_.back().stretch.end, stretch.end);
  }
  for (Bank& bank : banks_) bank.buffer = queue_.allocate(bank.stretch.end - bank.stretch.begin);
}

std::span<const Offload::Bank> Offload::banks_under(const Stretch& stretch) const {
  const auto key = [](const Stretch& of, int64_t position) {
    return std::tuple(of.space, of.port, position);
  };
  const auto first = std::ranges::partition_point(banks_, [&](const Bank& bank) {
    return key(bank.stretch, bank.stretch.end) <= key(stretch, stretch.begin);
  });
  return {first, std::find_if(first, banks_.end(), [&](const Bank& bank) {
            return key(bank.stretch, bank.stretch.begin) >= key(stretch, stretch.end);
          })};
}

void Offload::move(Direction direction, const Stretch& stretch, const HostMemory& host) {
  for (const Bank& bank : banks_under(stretch)) {
    const int64_t begin = std::max(stretch.begin, bank.stretch.begin);
    const std::span elements(host({0, stretch.port, stretch.space}) + begin,
                             std::min(stretch.end, bank.stretch.end) - begin);
    const opencl::Location location{bank.buffer.get(),
                                    static_cast<size_t>(begin - bank.stretch.begin)};
    if (direction == Direction::to_device) {
      queue_.write(location, elements);
    } else {
      queue_.read(location, elements);
    }
  }
}

void Offload::move_all(Direction direction, format::Space space, const HostMemory& host) {
  for (const Bank& bank : banks_) {
    if (bank.stretch.space == space) move(direction, bank.stretch, host);
  }
}

void Offload::send_inputs(const HostMemory& host) {
  move_all(Direction::to_device, format::Space::input, host);
}

void Offload::launch(size_t step) {
  const uint32_t kernel = model_.steps[step]->kernel;
  queue_.launch(programs_[kernel], *model_.kernels[kernel]->code, locations_[step]);
}

void Offload::around_host_step(size_t step, const HostMemory& host,
                               const std::function<void()>& run) {
  const std::vector<Stretch> operands = operands_of(*model_.steps[step]);
  // The result comes too, since a slice of a Concat has other kernels' results in its gaps.
  for (const Stretch& operand : operands) {
    if (operand.space == format::Space::arena || operand.space == format::Space::output) {
      move(Direction::to_host, operand, host);
    }
  }
  run();
  move(Direction::to_device, operands.back(), host);
}

void Offload::fetch_outputs(const HostMemory& host) {
  move_all(Direction::to_host, format::Space::output, host);
  queue_.finish();
}

}  // namespace veritune
