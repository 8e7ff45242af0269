#include "runtime/module.h"

#include <algorithm>
#include <cstring>

#include "runtime/gpu/cuda/queue.h"
#include "runtime/offload.h"
#include "support/cancellation.h"
#include "support/clock.h"
#include "support/default_floats.h"
#include "support/statistics.h"
#include "support/text.h"
#include "support/violation.h"

namespace veritune {

double total_seconds(const std::vector<StepTime>& steps) {
  double total = 0;
  for (const StepTime& step : steps) total += step.seconds;
  return total;
}

std::vector<StepTime> kernel_totals(const format::ModelT& model,
                                    const std::vector<std::vector<StepTime>>& runs) {
  std::vector<StepTime> totals(model.kernels.size());
  for (size_t step = 0; step < model.steps.size(); ++step) {
    if (!format::is_launch(*model.steps[step])) continue;
    std::vector<double> samples;
    for (const std::vector<StepTime>& run : runs) samples.push_back(run.at(step).seconds);
    StepTime& total = totals[model.steps[step]->kernel];
    total.seconds += median(samples);
    total.launches += runs[0][step].launches;
  }
  return totals;
}

/// Carries out the steps, once.
class Module::Run {
 public:
  Run(const Module& module, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
      std::vector<StepTime>* times, const Sizes& sizes)
      : module_(module),
        sizes_(sizes),
        numbers_(sizes.numbers),
        stream_(module.offload_ ? module.offload_->stream() : nullptr),
        steps_(module.model().steps),
        inputs_(inputs),
        outputs_(outputs),
        times_(times),
        pool_(module.workspace_->pool()),
        memory_(module.workspace_->memory(numbers_(module.model().arena), sizes.scratch)) {}

  void all(const Watcher* watcher = nullptr) {
    const DefaultFloats floats;
    watcher_ = watcher;
    stop_if_cancelled();
    if (times_ != nullptr) times_->assign(steps_.size(), {});
    copy_extended_inputs();
    if (stream_) stream_->prepare(numbers_);
    if (stream_) stream_->bind(on_gpu());
    if (stream_) stream_->send_inputs(host());
    const ThreadPool::Series series(pool_);
    steps(0, steps_.size());
    if (stream_) stream_->fetch_outputs(host());
  }

 private:
  void copy_extended_inputs() const {
    for (size_t port = 0; port < outputs_.size(); ++port) {
      const int32_t input = module_.model().outputs[port]->extends;
      if (input < 0) continue;
      const std::span<const std::byte> start = inputs_[input].bytes();
      const std::span<std::byte> whole = outputs_[port].bytes();
      ensure(start.size() <= whole.size(),
             "an output is no smaller than the input that it extends");
      if (start.data() != whole.data()) std::ranges::copy(start, whole.begin());
    }
  }

  std::map<PortKey, void*> on_gpu() const {
    std::map<PortKey, void*> addresses;
    for (const auto& [space, tensors] :
         {std::pair(format::Space::input, inputs_), {format::Space::output, outputs_}}) {
      for (uint32_t port = 0; port < tensors.size(); ++port) {
        if (tensors[port].home() != nullptr) addresses[{space, port}] = tensors[port].address();
      }
    }
    return addresses;
  }

  ByteRange at(const format::Slot& slot, int64_t size, int64_t shift = 0) const {
    return ByteRange::at({numbers_(slot.offset()), slot.port(), slot.space()}, size, shift);
  }

  std::byte* address_of(const ByteRange& range) const {
    switch (range.space) {
      case format::Space::input: return inputs_[range.port].bytes().data() + range.begin;
      case format::Space::output: return outputs_[range.port].bytes().data() + range.begin;
      case format::Space::weights:
        return const_cast<std::byte*>(module_.artifact_->weights_at(range.begin));
      case format::Space::arena: return memory_->arena.data() + range.begin;
    }
    throw InputError("the artifact names an unknown memory space");
  }

  Offload::HostMemory host() const {
    return [this](const ByteRange& range) { return address_of(range); };
  }

  const std::byte* fetched(const ByteRange& range) const {
    if (stream_) stream_->fetch(range, host());
    return address_of(range);
  }

  void write(const ByteRange& to, const void* bytes) const {
    std::memcpy(address_of(to), bytes, to.size());
    if (stream_) stream_->send(to, host());
  }

  template <class Number>
  Number read(const format::Slot& slot) const {
    Number number;
    std::memcpy(&number, fetched(at(slot, sizeof number)), sizeof number);
    return number;
  }

  void copy(const std::vector<format::Copy>& copies, int64_t trip = 0) const {
    for (const format::Copy& it : copies) {
      const int64_t size = numbers_(it.size());
      write(at(it.to(), size, trip * numbers_(it.stride())), fetched(at(it.from(), size)));
    }
  }

  void steps(size_t first, size_t end) {
    for (size_t number = first; number < end; ++number) {
      stop_if_cancelled();
      const format::StepT& step = *steps_.at(number);
      if (step.loop) {
        repeat(*step.loop, number + 1);
        number += step.loop->length;
      } else if (const auto& required = step.requirement) {
        require_no_violation(read<int64_t>(*required->violation), step.origin, required->message);
      } else if (step.writes_lengths) {
        const Shape lengths = numbers_(step.lengths);
        write(at(step.slots.at(0), std::ssize(std::as_bytes(std::span(lengths)))), lengths.data());
      } else if (const size_t last = end_of_offloaded(number, end); last > number + 1) {
        stream_->launch(number, last);
        number = last - 1;
      } else if (times_ == nullptr) {
        launch(number);
        if (watcher_ != nullptr) (*watcher_)(number, fetched_operands(number));
      } else {
        const Stopwatch stopwatch;
        launch(number);
        if (stream_) stream_->wait();
        (*times_)[number].seconds += stopwatch.seconds();
        ++(*times_)[number].launches;
      }
    }
  }

  /// Where the steps end that the accelerator can take from `first` on, with no look at any.
  size_t end_of_offloaded(size_t first, size_t end) const {
    if (!stream_ || times_ != nullptr || watcher_ != nullptr) return first;
    while (first < end && module_.offload_->is_offloaded(*steps_.at(first))) ++first;
    return first;
  }

  void repeat(const format::LoopT& loop, size_t body) {
    copy(loop.before);
    for (int64_t trip = 0;; ++trip) {
      write(at(*loop.counter, sizeof trip), &trip);
      if (trip == numbers_(loop.trips) || (loop.condition && read<uint8_t>(*loop.condition) == 0)) {
        break;
      }
      stop_if_cancelled();
      steps(body, body + loop.length);
      copy(loop.after_trip, trip);
    }
    copy(loop.after);
  }

  void launch(size_t number) {
    const std::optional<LoadedKernel>& native = module_.kernels_.at(steps_[number]->kernel);
    if (!native && !stream_) {
      throw InputError("the artifact has code for an accelerator, but names no device");
    }
    if (!native) return stream_->launch(number, number + 1);
    // The result is fetched too, since a slice of a Concat has other kernels' results in its gaps.
    fetched_operands(number);
    const auto& [operands, lengths, tasks, scratch] = sizes_.launches[number];
    memory_->buffers.push_back(const_cast<int64_t*>(lengths.data()));
    native->run_tasks(pool_, memory_->buffers.data(), memory_->scratch, tasks);
    if (stream_) stream_->send(operands.back(), host());
  }

  std::span<void*> fetched_operands(size_t number) {
    memory_->buffers.clear();
    for (const ByteRange& operand : sizes_.launches[number].operands) {
      memory_->buffers.push_back(const_cast<std::byte*>(fetched(operand)));
    }
    return memory_->buffers;
  }

  const Module& module_;
  const Sizes& sizes_;
  const format::Numbers& numbers_;
  ObjectPool<Offload::Stream>::Lease stream_;  ///< null without an accelerator
  const std::vector<std::shared_ptr<format::StepT>>& steps_;
  std::span<const Tensor> inputs_;
  std::span<const Tensor> outputs_;
  std::vector<StepTime>* times_;
  const Watcher* watcher_ = nullptr;
  ThreadPool& pool_;
  ObjectPool<Workspace::Memory>::Lease memory_;
};

Module::Module(std::shared_ptr<const Artifact> artifact, std::shared_ptr<Workspace> workspace)
    : artifact_(std::move(artifact)),
      workspace_(std::move(workspace)),
      inputs_(format::to_signature(model().inputs)),
      outputs_(format::to_signature(model().outputs)) {
  format::require_support(model(), host_platform());
  for (const auto& port : model().outputs) {
    if (port->extends >= std::ssize(inputs_)) {
      throw InputError("the artifact names an unknown input");
    }
  }
  for (const auto& kernel : model().kernels) {
    std::optional<LoadedKernel>& loaded = kernels_.emplace_back();
    if (format::is_offloaded(*kernel->code)) continue;
    loaded.emplace(*kernel->code);
  }
  // A driver takes long to build kernels and may refuse, neither of which should wait for a run.
  if (const auto device = format::accelerator_of(model()); device && !kernels_.empty()) {
    offload_ = std::make_unique<Offload>(*artifact_, *device);
  }
}

Module::Module(std::shared_ptr<const Artifact> artifact, Delegate delegate)
    : artifact_(std::move(artifact)),
      delegate_(std::move(delegate)),
      inputs_(format::to_signature(model().inputs)),
      outputs_(format::to_signature(model().outputs)) {}

Module::~Module() = default;

format::Numbers Module::numbers_for(const Shape& lengths) const {
  format::Numbers numbers(model().formulas, lengths.empty() ? model().lengths : lengths);
  if (const int64_t largest = numbers(model().largest); largest > max_elements) {
    throw UnsupportedError("these shapes lead to a tensor of {} elements; the limit is {}", largest,
                           max_elements);
  }
  return numbers;
}

ObjectPool<Module::Sizes>::Lease Module::sizes_for(const Shape& lengths) const {
  ObjectPool<Sizes>::Lease kept = sizes_.take([] { return std::make_unique<Sizes>(); });
  if (kept->lengths == lengths) return kept;
  // A decoder has new lengths in every run, but most of its launches stay as they were.
  Sizes& sizes = *kept;
  const bool is_first = !std::exchange(sizes.lengths, std::nullopt);
  sizes.numbers = numbers_for(lengths);
  sizes.inputs = format::to_signature(model().inputs, sizes.numbers);
  sizes.outputs = format::to_signature(model().outputs, sizes.numbers);
  sizes.launches.resize(model().steps.size());
  sizes.scratch = 0;
  for (size_t number = 0; !delegate_ && number < sizes.launches.size(); ++number) {
    const format::StepT& step = *model().steps[number];
    if (!format::is_launch(step)) continue;
    Sizes::Launch& launch = sizes.launches[number];
    list_operands(model(), step, sizes.numbers, launch.operands);
    const auto value_of = [&](int64_t stored) { return sizes.numbers(stored); };
    if (is_first || !std::ranges::equal(step.lengths, launch.lengths, {}, value_of)) {
      launch.lengths = sizes.numbers(step.lengths);
      const std::optional<LoadedKernel>& native = kernels_.at(step.kernel);
      launch.tasks = native ? native->task_count(launch.lengths) : 0;
      launch.scratch = native ? native->scratch_size(launch.lengths) : 0;
    }
    sizes.scratch = std::max(sizes.scratch, launch.scratch);
  }
  sizes.lengths = lengths;
  return kept;
}

Signature Module::inputs(const Shape& lengths) const {
  return format::to_signature(model().inputs, numbers_for(lengths));
}

Signature Module::outputs(const Shape& lengths) const {
  return format::to_signature(model().outputs, numbers_for(lengths));
}

void Module::run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                      const Shape& lengths) const {
  ensure(!delegate_, "the module runs in this process");
  Run(*this, inputs, outputs, nullptr, *sizes_for(lengths)).all();
}

std::vector<Tensor> Module::run_in_order(std::span<const Tensor> inputs,
                                         std::vector<StepTime>* times, const Shape& lengths,
                                         const Placer& place) const {
  const ObjectPool<Sizes>::Lease sizes = sizes_for(lengths);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    ensure(inputs[i].type() == sizes->inputs[i].type, "a model gets its types");
  }
  if (std::ranges::any_of(inputs, [](const Tensor& it) { return it.home() != nullptr; })) {
    return run_on_gpu(inputs, times, lengths);
  }
  if (delegate_) return delegate_(inputs, times, lengths);
  std::vector<Tensor> results;
  results.reserve(outputs_.size());
  for (const Port& port : sizes->outputs) {
    const int32_t input = model().outputs[results.size()]->extends;
    results.push_back(place && input >= 0 ? place(port, inputs[input]) : Tensor(port.type));
  }
  Run(*this, inputs, results, times, *sizes).all();
  return results;
}

std::vector<Tensor> Module::run_on_gpu(std::span<const Tensor> inputs, std::vector<StepTime>* times,
                                       const Shape& lengths) const {
  const std::optional<int> device = offload_ ? offload_->cuda_device() : std::nullopt;
  std::vector<Tensor> usable;
  for (uint32_t port = 0; port < inputs.size(); ++port) {
    const Tensor& input = inputs[port];
    if (input.home() != nullptr && input.home()->device != device && !kernels_.empty()) {
      throw InputError(
          "input {} is on CUDA device {}, where the module does not run; copy it to the CPU first",
          quote(inputs_[port].name), input.home()->device);
    }
    // Kernels load aligned vectors, and take a bool to be 0 or 1.
    const bool serves = device && offload_->can_bind({format::Space::input, port}) &&
                        input.dtype() != DType::boolean &&
                        reinterpret_cast<uintptr_t>(input.address()) % 16 == 0;
    usable.push_back(serves ? input : cuda::on_host(input));
  }
  if (!device) return run_in_order(usable, times, lengths);

  const ObjectPool<Sizes>::Lease sizes = sizes_for(lengths);
  std::vector<Tensor> results;
  std::vector<Tensor> written;
  for (uint32_t port = 0; port < outputs_.size(); ++port) {
    const TensorType& type = sizes->outputs[port].type;
    results.push_back(offload_->outputs().take(offload_->stream()->queue(), type));
    written.push_back(offload_->can_bind({format::Space::output, port}) ? results.back()
                                                                        : Tensor(type));
  }
  // Only now, since what was queued there may still read the memory that the results took.
  cuda::wait_for_default_stream(*device);
  Run(*this, usable, written, times, *sizes).all();
  for (size_t port = 0; port < results.size(); ++port) {
    if (written[port].home() != nullptr || written[port].size() == 0) continue;
    offload_->stream()->queue().write({results[port].address(), 0}, written[port].bytes());
  }
  return results;
}

Module::Runs Module::run_each(std::span<const std::vector<Tensor>> inputs,
                              std::vector<StepTime>* times, const Shape& lengths) const {
  Runs runs{std::vector<std::vector<Tensor>>(inputs.size()), ""};
  for (size_t i = 0; i < inputs.size(); ++i) {
    try {
      runs.outputs[i] = run_in_order(inputs[i], times, lengths);
    } catch (const InputError& error) {
      if (runs.refusal.empty()) runs.refusal = error.what();
    }
  }
  return runs;
}

void Module::watch(std::span<const Tensor> inputs, const Watcher& watcher) const {
  ensure(!delegate_, "the module runs in this process");
  std::vector<Tensor> results;
  for (const Port& port : outputs_) results.emplace_back(port.type);
  Run(*this, inputs, results, nullptr, *sizes_for({})).all(&watcher);
}

NamedTensors Module::run(const NamedTensors& inputs, std::vector<StepTime>* times) const {
  NamedTensors named;
  for (const Tensor& result : run_in_order(arrange(inputs_, inputs), times)) {
    named.emplace(outputs_[named.size()].name, result);
  }
  return named;
}

}  // namespace veritune
