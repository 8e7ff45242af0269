#include "runtime/offload.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "runtime/drivers.h"

namespace veritune {

Offload::Offload(const Artifact& artifact, const Accelerator& device)
    : model_(artifact.model()), queue_(open_queue(device)) {
  for (const auto& kernel : model_.kernels) {
    programs_.push_back(format::is_offloaded(*kernel->code) ? queue_->build(*kernel->code)
                                                            : nullptr);
  }
  allocate_banks();
  for (const auto& step : model_.steps) {
    std::vector<gpu::Location>& locations = locations_.emplace_back();
    if (!is_offloaded(*step)) continue;
    for (const Stretch& operand : operands_of(model_, *step)) {
      const Bank& bank = banks_under(operand).front();
      locations.push_back({bank.buffer.get(),
                           static_cast<size_t>(operand.begin - bank.stretch.begin),
                           static_cast<size_t>(operand.width)});
    }
  }
  move_all(Direction::to_device, format::Space::weights, [&](const Stretch& stretch) {
    return const_cast<std::byte*>(artifact.weights_at(stretch.begin));
  });
}

bool Offload::is_offloaded(const format::StepT& step) const {
  return format::is_launch(step) && programs_.at(step.kernel);
}

void Offload::allocate_banks() {
  std::set<Stretch> used;
  for (const auto& step : model_.steps) {
    if (!is_offloaded(*step)) continue;
    for (Stretch operand : operands_of(model_, *step)) {
      operand.begin -= operand.begin % 16;  // so that elements and vectors stay aligned
      used.insert(operand);
    }
  }
  for (const Stretch& stretch : used) {
    if (banks_under(stretch).empty()) banks_.push_back({stretch, nullptr});
    banks_.back().stretch.end = std::max(banks_.back().stretch.end, stretch.end);
  }
  for (Bank& bank : banks_) bank.buffer = queue_->allocate(bank.stretch.end - bank.stretch.begin);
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
    const std::span elements(host({stretch.space, stretch.port, begin, begin}),
                             std::min(stretch.end, bank.stretch.end) - begin);
    const gpu::Location location{bank.buffer.get(),
                                 static_cast<size_t>(begin - bank.stretch.begin)};
    if (direction == Direction::to_device) {
      queue_->write(location, elements);
    } else {
      queue_->read(location, elements);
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

void Offload::launch(size_t first, size_t end) {
  gpu::Recording& recording = recordings_[{first, end}];
  if (!recording) {
    std::vector<gpu::Dispatch> dispatches;
    for (size_t step = first; step < end; ++step) {
      const uint32_t kernel = model_.steps[step]->kernel;
      const format::CodeT& code = *model_.kernels[kernel]->code;
      dispatches.push_back({programs_[kernel], code.tasks, code.items, locations_[step]});
    }
    recording = queue_->record(std::move(dispatches));
  }
  recording();
}

void Offload::fetch(const Stretch& stretch, const HostMemory& host) {
  if (stretch.space == format::Space::arena || stretch.space == format::Space::output) {
    move(Direction::to_host, stretch, host);
  }
}

void Offload::send(const Stretch& stretch, const HostMemory& host) {
  move(Direction::to_device, stretch, host);
}

void Offload::fetch_outputs(const HostMemory& host) {
  move_all(Direction::to_host, format::Space::output, host);
  queue_->finish();
}

}  // namespace veritune
