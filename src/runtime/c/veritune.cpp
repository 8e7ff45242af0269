#include "runtime/c/veritune.h"

#include <algorithm>

#include "runtime/c/handles.h"
#include "runtime/carried_tensors.h"
#include "runtime/drivers.h"
#include "runtime/format/relocation.h"
#include "runtime/self_test/self_test.h"
#include "support/log.h"
#include "support/os/this_process.h"
#include "support/text.h"
#include "support/version.h"

namespace veritune::c {
namespace {

veritune_options completed(const veritune_options* given) {
  veritune_options options{.size = sizeof options};
  if (given == nullptr) return options;
  if (given->size < sizeof options) {
    throw InputError("the options do not start from VERITUNE_DEFAULT_OPTIONS");
  }
  return *given;
}

/// An open one comes with the other open ones, which take the rest of their ranges. A state may
/// need any.
Artifacts pick_variants(const Artifacts& artifacts, size_t variant) {
  if (std::ranges::any_of(artifacts,
                          [](const auto& it) { return !it->model().needed_value.empty(); })) {
    throw UnsupportedError(
        "the model's shapes depend on its inputs' values, so it runs only from Python or the "
        "command line");
  }
  if (variant >= artifacts.size()) {
    throw InputError("there is no variant {}: the artifact has {}", variant, artifacts.size());
  }
  if (!artifacts[variant]->model().carries.empty()) return artifacts;
  Artifacts picked{artifacts[variant]};
  for (const auto& other : artifacts) {
    if (other != picked[0] && other->model().domain && picked[0]->model().domain) {
      picked.push_back(other);
    }
  }
  return picked;
}

Signature with_open_extents(const std::vector<std::shared_ptr<format::PortT>>& ports) {
  Signature signature = format::to_signature(ports);
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i]->extents.size() > ports[i]->shape.size()) {
      throw InputError("the artifact is damaged: {} has more extents than axes", ports[i]->name);
    }
    std::ranges::transform(ports[i]->extents, signature[i].type.shape.begin(),
                           [](int64_t number) { return std::max<int64_t>(number, -1); });
  }
  return signature;
}

std::unique_ptr<veritune_model> handle_of(const std::shared_ptr<veritune_model::Loaded>& loaded,
                                          const Module& module,
                                          const std::optional<Shape>& lengths) {
  auto model = std::make_unique<veritune_model>(veritune_model{loaded, &module, lengths});
  model->input_types =
      without_seed(lengths ? module.inputs(*lengths) : with_open_extents(module.model().inputs));
  model->output_types =
      lengths ? module.outputs(*lengths) : with_open_extents(module.model().outputs);
  const Carries& carries = module.model().carries;
  std::erase_if(model->input_types,
                [&](const Port& it) { return is_carried(carries, it.name, true); });
  std::erase_if(model->output_types,
                [&](const Port& it) { return is_carried(carries, it.name, false); });
  model->inputs = describe_ports(model->input_types);
  model->outputs = describe_ports(model->output_types);
  return model;
}

std::shared_ptr<Module> open_variant(const std::shared_ptr<const Artifact>& artifact,
                                     const veritune_options& options,
                                     const std::shared_ptr<Workspace>& workspace) {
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
  return open_tested(
      artifact, machine, in_process_runner(machine),
      options.cache_folder != nullptr ? options.cache_folder : cache_folder(), options.strict != 0,
      [&](const auto& tested) { return std::make_shared<Module>(tested, workspace); });
}

std::unique_ptr<veritune_model> load(const char* path, const veritune_options& options) {
  const auto loaded = std::make_shared<veritune_model::Loaded>();
  const WarningScope scope([&](const std::string& it) { loaded->warnings.push_back(it); });
  const Artifacts artifacts = pick_variants(load_artifacts(path), options.variant);
  const auto workspace = std::make_shared<Workspace>(options.threads);
  for (const auto& artifact : artifacts) {
    loaded->variants.push_back(open_variant(artifact, options, workspace));
  }
  // The ports of a state are those of its most open variant, which comes last.
  const bool has_state = !artifacts[0]->model().carries.empty();
  const Module& first = *(has_state ? loaded->variants.back() : loaded->variants.front());
  return handle_of(loaded, first, first.model().domain ? std::nullopt : std::optional(Shape()));
}

std::unique_ptr<veritune_model> with_shapes(const veritune_model& model,
                                            const int64_t* const* given) {
  require_no_state(model.module->model().carries);
  const auto [module, lengths] = variant_for(model, shapes_from(model, given));
  return handle_of(model.loaded, *module, lengths);
}

bool overlap(const Tensor& first, const Tensor& second) {
  const std::span<std::byte> a = first.bytes();
  const std::span<std::byte> b = second.bytes();
  return !a.empty() && !b.empty() && std::less()(a.data(), b.data() + b.size()) &&
         std::less()(b.data(), a.data() + a.size());
}

void run(const veritune_model& model, const void* const* given, void* const* wanted) {
  require_no_state(model.module->model().carries);
  if (!model.lengths) {
    throw InputError("the model's shapes are open; veritune_with_shapes gives it those of a run");
  }
  const Module& module = *model.module;
  std::vector<Tensor> inputs = borrow_buffers(model.input_types, given);
  const std::vector<Tensor> outputs = borrow_buffers(model.output_types, wanted);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto overlaps = [&](const Tensor& other) { return overlap(outputs[i], other); };
    if (std::ranges::any_of(inputs, overlaps) ||
        std::ranges::any_of(std::span(outputs).first(i), overlaps)) {
      throw InputError("the buffer of {} overlaps another", quote(module.outputs()[i].name));
    }
  }
  inputs = with_plain_bools(std::move(inputs));
  if (inputs.size() < module.inputs().size()) {
    const auto seed = std::ranges::find(module.inputs(), seed_input, &Port::name);
    inputs.insert(inputs.begin() + (seed - module.inputs().begin()), model.loaded->seeds.next());
  }
  module.run_into(inputs, outputs, *model.lengths);
}

}  // namespace
}  // namespace veritune::c

veritune_status veritune_load(const char* path, const veritune_options* options,
                              veritune_model** model) {
  return veritune::c::guarded([&] {
    if (model != nullptr) *model = nullptr;
    if (path == nullptr || model == nullptr) {
      throw veritune::InputError("the path or the place for the model is NULL");
    }
    *model = veritune::c::load(path, veritune::c::completed(options)).release();
  });
}

veritune_status veritune_with_shapes(const veritune_model* model, const int64_t* const* shapes,
                                     veritune_model** shaped) {
  return veritune::c::guarded([&] {
    if (shaped != nullptr) *shaped = nullptr;
    if (model == nullptr || shaped == nullptr) {
      throw veritune::InputError("the model or the place for the new one is NULL");
    }
    *shaped = veritune::c::with_shapes(*model, shapes).release();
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
  if (model == nullptr || index >= model->loaded->warnings.size()) return nullptr;
  return model->loaded->warnings[index].c_str();
}

veritune_status veritune_run(veritune_model* model, const void* const* inputs,
                             void* const* outputs) {
  return veritune_run_cancellable(model, inputs, outputs, nullptr);
}

veritune_status veritune_run_cancellable(veritune_model* model, const void* const* inputs,
                                         void* const* outputs, const veritune_token* token) {
  return veritune::c::guarded([&] {
    if (model == nullptr) throw veritune::InputError("the model is NULL");
    const veritune::CancellationScope scope(token != nullptr ? &token->is_cancelled : nullptr);
    veritune::c::run(*model, inputs, outputs);
  });
}

void veritune_seed(veritune_model* model, uint64_t seed) {
  if (model != nullptr) model->loaded->seeds.restart(seed);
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
  return veritune::c::last_error.c_str();
}

const char* veritune_version() {
  static const std::string text(veritune::version);
  return text.c_str();
}
