#include "runtime/c/veritune.h"

#include <algorithm>

#include "runtime/drivers.h"
#include "runtime/format/relocation.h"
#include "runtime/self_test/self_test.h"
#include "support/cancellation.h"
#include "support/default_floats.h"
#include "support/log.h"
#include "support/os/this_process.h"
#include "support/text.h"
#include "support/version.h"
#include "tensor/seed.h"

struct veritune_model {
  std::shared_ptr<veritune::Module> module;
  std::vector<veritune_port> inputs;
  std::vector<veritune_port> outputs;
  std::vector<std::string> warnings;
  veritune::Seeds seeds;
};

struct veritune_token {
  std::atomic<bool> is_cancelled = false;
};

namespace veritune {
namespace {

thread_local std::string last_error;

template <class Work>
veritune_status guarded(Work work) noexcept {
  const auto fail = [](veritune_status status, const char* why) {
    last_error = why;
    return status;
  };
  try {
    const DefaultFloats floats;
    work();
    return VERITUNE_OK;
  } catch (const InputError& error) {
    return fail(VERITUNE_BAD_INPUT, error.what());
  } catch (const UnsupportedError& error) {
    return fail(VERITUNE_BAD_INPUT, error.what());
  } catch (const CheckError& error) {
    return fail(VERITUNE_WRONG_RESULT, error.what());
  } catch (const Cancelled&) {
    return fail(VERITUNE_CANCELLED, "the run was cancelled");
  } catch (const std::exception& error) {
    return fail(VERITUNE_FAILURE, message_of(error));
  }
}

veritune_options completed(const veritune_options* given) {
  veritune_options options{.size = sizeof options};
  if (given == nullptr) return options;
  if (given->size < sizeof options) {
    throw InputError("the options do not start from VERITUNE_DEFAULT_OPTIONS");
  }
  return *given;
}

std::shared_ptr<const Artifact> pick_variant(const Artifacts& artifacts, size_t variant) {
  if (std::ranges::any_of(artifacts,
                          [](const auto& it) { return !it->model().needed_value.empty(); })) {
    throw UnsupportedError(
        "the model's shapes depend on its inputs' values, so it runs only from Python or the "
        "command line");
  }
  if (variant >= artifacts.size()) {
    throw InputError("there is no variant {}: the artifact has {}", variant, artifacts.size());
  }
  return artifacts[variant];
}

std::vector<veritune_port> describe_ports(
    const std::vector<std::shared_ptr<format::PortT>>& ports) {
  std::vector<veritune_port> described;
  for (const auto& [name, type] : format::to_signature(ports)) {
    const format::PortT& port = *ports[described.size()];
    described.push_back({port.name.c_str(), port.dtype.c_str(), port.shape.size(),
                         port.shape.data(), static_cast<size_t>(type.byte_count())});
  }
  return described;
}

std::unique_ptr<veritune_model> load(const char* path, const veritune_options& options) {
  auto model = std::make_unique<veritune_model>();
  const WarningScope scope([&](const std::string& it) { model->warnings.push_back(it); });
  const auto artifact = pick_variant(load_artifacts(path), options.variant);
  Machine machine = host_machine(resolve_threads(options.threads));
  if (const std::optional<Accelerator> own = format::accelerator_of(artifact->model())) {
    machine.accelerator = accelerator_for(
        *own, describe_devices(own->api),
        options.device != nullptr ? options.device : default_device, options.strict != 0);
  }
  // Without a compiler, this library can neither find the outdated kernels nor replace them.
  if (artifact->model().contract < contract_version) {
    warn(
        "the artifact is from an earlier release, whose long sums and Winograd convolutions can be "
        "inaccurate; compile the model again");
  }
  model->module = open_tested(
      artifact, machine, in_process_runner(machine),
      options.cache_folder != nullptr ? options.cache_folder : cache_folder(), options.strict != 0,
      [&](const auto& tested) { return std::make_shared<Module>(tested, machine.threads); });
  model->inputs = describe_ports(model->module->model().inputs);
  std::erase_if(model->inputs, [](const veritune_port& port) { return port.name == seed_input; });
  model->outputs = describe_ports(model->module->model().outputs);
  return model;
}

std::vector<Tensor> borrow_buffers(const Signature& ports, const void* const* buffers) {
  std::vector<Tensor> tensors;
  for (const auto& [name, type] : ports) {
    const void* buffer = buffers != nullptr ? buffers[tensors.size()] : nullptr;
    if (buffer == nullptr && type.byte_count() > 0) {
      throw InputError("{} has no buffer", quote(name));
    }
    if (reinterpret_cast<uintptr_t>(buffer) % size_of(type.dtype) != 0) {
      throw InputError("the buffer of {} is not aligned to its elements", quote(name));
    }
    tensors.push_back(Tensor::borrow(type, buffer));
  }
  return tensors;
}

bool overlap(const Tensor& first, const Tensor& second) {
  const std::span<std::byte> a = first.bytes();
  const std::span<std::byte> b = second.bytes();
  return !a.empty() && !b.empty() && std::less()(a.data(), b.data() + b.size()) &&
         std::less()(b.data(), a.data() + a.size());
}

void run(const Module& module, Seeds& seeds, const void* const* given, void* const* wanted) {
  std::vector<Tensor> inputs = borrow_buffers(without_seed(module.inputs()), given);
  const std::vector<Tensor> outputs = borrow_buffers(module.outputs(), wanted);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto overlaps = [&](const Tensor& other) { return overlap(outputs[i], other); };
    if (std::ranges::any_of(inputs, overlaps) ||
        std::ranges::any_of(std::span(outputs).first(i), overlaps)) {
      throw InputError("the buffer of {} overlaps another", quote(module.outputs()[i].name));
    }
  }
  for (Tensor& input : inputs) {
    // Kernels take only 1 for true.
    if (input.dtype() == DType::boolean) input = Tensor::from_bytes(input.type(), input.bytes());
  }
  if (inputs.size() < module.inputs().size()) {
    const auto seed = std::ranges::find(module.inputs(), seed_input, &Port::name);
    inputs.insert(inputs.begin() + (seed - module.inputs().begin()), seeds.next());
  }
  module.run_into(inputs, outputs);
}

}  // namespace
}  // namespace veritune

veritune_status veritune_load(const char* path, const veritune_options* options,
                              veritune_model** model) {
  return veritune::guarded([&] {
    if (model != nullptr) *model = nullptr;
    if (path == nullptr || model == nullptr) {
      throw veritune::InputError("the path or the place for the model is NULL");
    }
    *model = veritune::load(path, veritune::completed(options)).release();
  });
}

void veritune_free(veritune_model* model) {
  delete model;
}

const veritune_port* veritune_input(const veritune_model* model, size_t index) {
  return model != nullptr && index < model->inputs.size() ? &model->inputs[index] : nullptr;
}

const veritune_port* veritune_output(const veritune_model* model, size_t index) {
  return model != nullptr && index < model->outputs.size() ? &model->outputs[index] : nullptr;
}

const char* veritune_warning(const veritune_model* model, size_t index) {
  return model != nullptr && index < model->warnings.size() ? model->warnings[index].c_str()
                                                            : nullptr;
}

veritune_status veritune_run(veritune_model* model, const void* const* inputs,
                             void* const* outputs) {
  return veritune_run_cancellable(model, inputs, outputs, nullptr);
}

veritune_status veritune_run_cancellable(veritune_model* model, const void* const* inputs,
                                         void* const* outputs, const veritune_token* token) {
  return veritune::guarded([&] {
    if (model == nullptr) throw veritune::InputError("the model is NULL");
    const veritune::CancellationScope scope(token != nullptr ? &token->is_cancelled : nullptr);
    veritune::run(*model->module, model->seeds, inputs, outputs);
  });
}

void veritune_seed(veritune_model* model, uint64_t seed) {
  if (model != nullptr) model->seeds.restart(seed);
}

veritune_token* veritune_token_new() {
  return new (std::nothrow) veritune_token;
}

void veritune_token_cancel(veritune_token* token) {
  if (token != nullptr) token->is_cancelled = true;
}

void veritune_token_free(veritune_token* token) {
  delete token;
}

const char* veritune_last_error() {
  return veritune::last_error.c_str();
}

const char* veritune_version() {
  static const std::string text(veritune::version);
  return text.c_str();
}
