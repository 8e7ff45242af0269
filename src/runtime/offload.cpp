#include "runtime/offload.h"

#include <algorithm>
#include <set>
#include <thread>
#include <tuple>

#include "runtime/drivers.h"
#include "support/cancellation.h"

namespace veritune {
namespace {

/// What is queued cannot be taken back, so a long model is queued in batches. This is about a
/// millisecond's work for the fastest GPUs, against which the wait after a batch is short.
constexpr double operations_per_batch = 0x1p35;
constexpr double operations_per_byte = 16;

}  // namespace

Offload::Offload(const Artifact& artifact, const Accelerator& device)
    : model_(artifact.model()), queue_(open_queue(device)) {
  for (const auto& kernel : model_.kernels) {
    programs_.push_back(format::is_offloaded(*kernel->code) ? queue_->build(*kernel->code)
                                                            : nullptr);
  }
  plan_banks();
  for (const ByteRange& bank : banks_) {
    gpu::Buffer& buffer = weights_.emplace_back();
    if (bank.space != format::Space::weights) continue;
    buffer = queue_->allocate(bank.size());
    queue_->write({buffer.get(), 0}, std::span(artifact.weights_at(bank.begin), bank.size()));
  }
  streams_.put(std::make_unique<Stream>(*this, queue_));
}

bool Offload::is_offloaded(const format::StepT& step) const {
  return format::is_launch(step) && programs_.at(step.kernel);
}

ObjectPool<Offload::Stream>::Lease Offload::stream() {
  try {
    return streams_.take([&] { return std::make_unique<Stream>(*this, queue_->sibling()); });
  } catch (const DeviceError&) {
    if (forks_ != fork_count()) throw;  // the runs that hold the others are in the parent
  }
  while (true) {
    if (auto idle = streams_.take([] { return std::unique_ptr<Stream>(); })) return idle;
    stop_if_cancelled();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void Offload::plan_banks() {
  std::set<ByteRange> used;
  for (const auto& step : model_.steps) {
    if (!is_offloaded(*step)) continue;
    for (ByteRange operand : operands_of(model_, *step)) {
      operand.begin -= operand.begin % 16;  // so that elements and vectors stay aligned
      used.insert(operand);
    }
  }
  for (const ByteRange& range : used) {
    if (banks_under(range).empty()) banks_.push_back(range);
    banks_.back().end = std::max(banks_.back().end, range.end);
  }
}

std::span<const ByteRange> Offload::banks_under(const ByteRange& range) const {
  const auto key = [](const ByteRange& of, int64_t position) {
    return std::tuple(of.space, of.port, position);
  };
  const auto first = std::ranges::partition_point(banks_, [&](const ByteRange& bank) {
    return key(bank, bank.end) <= key(range, range.begin);
  });
  return {first, std::find_if(first, banks_.end(), [&](const ByteRange& bank) {
            return key(bank, bank.begin) >= key(range, range.end);
          })};
}

Offload::Stream::Stream(const Offload& offload, std::shared_ptr<gpu::Queue> queue)
    : offload_(offload), queue_(std::move(queue)), buffers_(offload.weights_) {
  for (size_t bank = 0; bank < buffers_.size(); ++bank) {
    if (!buffers_[bank]) buffers_[bank] = queue_->allocate(offload_.banks_[bank].size());
  }
}

gpu::Location Offload::Stream::location_of(const ByteRange& bank, int64_t position,
                                           int64_t width) const {
  return {buffers_[&bank - offload_.banks_.data()].get(),
          static_cast<size_t>(position - bank.begin), static_cast<size_t>(width)};
}

void Offload::Stream::move(Direction direction, const ByteRange& range, const HostMemory& host) {
  for (const ByteRange& bank : offload_.banks_under(range)) {
    const int64_t begin = std::max(range.begin, bank.begin);
    const std::span elements(host({range.space, range.port, begin, begin}),
                             std::min(range.end, bank.end) - begin);
    if (direction == Direction::to_device) {
      queue_->write(location_of(bank, begin, 1), elements);
    } else {
      queue_->read(location_of(bank, begin, 1), elements);
    }
  }
}

void Offload::Stream::move_all(Direction direction, format::Space space, const HostMemory& host) {
  for (const ByteRange& bank : offload_.banks_) {
    if (bank.space == space) move(direction, bank, host);
  }
}

void Offload::Stream::send_inputs(const HostMemory& host) {
  move_all(Direction::to_device, format::Space::input, host);
}

std::vector<gpu::Recording> Offload::Stream::record(size_t first, size_t end) {
  const format::ModelT& model = offload_.model_;
  std::vector<gpu::Recording> batches;
  std::vector<gpu::Dispatch> batch;
  double operations = 0;
  for (size_t number = first; number < end; ++number) {
    const format::StepT& step = *model.steps[number];
    const format::KernelT& kernel = *model.kernels[step.kernel];
    batch.push_back({offload_.programs_[step.kernel], kernel.code->tasks, kernel.code->items});
    operations += kernel.operations;
    for (const ByteRange& operand : operands_of(model, step)) {
      batch.back().operands.push_back(
          location_of(offload_.banks_under(operand).front(), operand.begin, operand.width));
      operations += operations_per_byte * static_cast<double>(operand.size());
    }
    if (operations < operations_per_batch && number + 1 < end) continue;
    batches.push_back(queue_->record(std::exchange(batch, {})));
    operations = 0;
  }
  return batches;
}

void Offload::Stream::launch(size_t first, size_t end) {
  std::vector<gpu::Recording>& batches = recordings_[{first, end}];
  if (batches.empty()) batches = record(first, end);
  const bool is_cancellable = CancellationScope::current().innermost != nullptr;
  for (const gpu::Recording& batch : batches) {
    if (is_cancellable && &batch != batches.data()) {
      wait();
      stop_if_cancelled();
    }
    batch();
  }
}

void Offload::Stream::fetch(const ByteRange& range, const HostMemory& host) {
  if (range.space == format::Space::arena || range.space == format::Space::output) {
    move(Direction::to_host, range, host);
  }
}

void Offload::Stream::send(const ByteRange& range, const HostMemory& host) {
  move(Direction::to_device, range, host);
}

void Offload::Stream::fetch_outputs(const HostMemory& host) {
  move_all(Direction::to_host, format::Space::output, host);
  queue_->finish();
}

}  // namespace veritune
