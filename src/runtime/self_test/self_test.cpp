#include "runtime/self_test/self_test.h"

#include <array>
#include <map>

#include "runtime/format/relocation.h"
#include "runtime/format/stored_answer.h"
#include "runtime/harness/device.h"
#include "runtime/self_test/scalar_fallbacks.h"
#include "support/hash.h"
#include "support/text.h"
#include "support/version.h"

namespace veritune {
namespace {

namespace fs = std::filesystem;

/// The verdict holds for this very code and answer, on this processor and driver.
std::string verdict_name(const format::ModelT& model, const Machine& machine) {
  const Accelerator device = machine.accelerator.value_or(Accelerator());
  Digest digest;
  digest.add(version).add(int64_t{contract_version});
  digest.add(format::bytes_of(format::encode(model)));
  digest.add(machine.name).add(traits_of(machine.isa).name).add(name_of(machine.system));
  return digest.add(device.name).add(device.driver).hex();
}

std::optional<Swaps> read_verdict(const fs::path& file) {
  try {
    const Pages content = read_file(file);
    const auto bytes = unsealed(content.bytes());
    const auto verdict = bytes ? format::decode<format::SelfTestT>(*bytes) : nullptr;
    if (!verdict) return std::nullopt;
    Swaps swaps;
    for (const uint32_t kernel : verdict->swapped) {
      swaps.emplace(kernel, verdict->reasons.at(swaps.size()));
    }
    return swaps;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

void write_verdict(const fs::path& file, const Swaps& swaps) {
  format::SelfTestT verdict;
  for (const auto& [kernel, reason] : swaps) {
    verdict.swapped.push_back(kernel);
    verdict.reasons.push_back(reason);
  }
  try {
    create_folder(file.parent_path());
    replace_file(file, as_bytes(sealed(format::bytes_of(format::encode(verdict)))));
  } catch (const InputError&) {
    return;  // the next load tests it again
  }
}

Swaps test_kernels(const format::ModelT& model, const Machine& machine,
                   const SelfTestRunner& runner) {
  Swaps swaps;
  for (uint32_t number = 0; number < model.kernels.size(); ++number) {
    const format::KernelT& kernel = *model.kernels[number];
    const FailureReason failure = runner.kernel(kernel);
    if (!failure) continue;
    if (!kernel.scalar) refuse_artifact(machine, kernel.description, *failure);
    if (const FailureReason again = runner.kernel(scalar_fallback_of(kernel))) {
      refuse_artifact(machine, kernel.description,
                      fmt::format("{}; and its scalar fallback too, with {}", *failure, *again));
    }
    swaps.emplace(number, *failure);
  }
  return swaps;
}

FailureReason run_stored_probes(harness::HarnessDevice& device, const format::KernelT& kernel) {
  try {
    for (const auto& probes : format::stored_probes(kernel)) {
      harness::ProbeHarness harness = device.set_up(*probes);
      const harness::Launcher launcher = device.load(*kernel.code, probes->lengths);
      for (int round = 0; round < format::launches_for(*probes); ++round) {
        harness.launch(*kernel.code, launcher, round, format::Purpose::check);
      }
      harness.finish_trial();
    }
    return std::nullopt;
  } catch (const Error& error) {
    if (harness::fault_of(error) == format::Fault::error) throw;
    return error.what();
  }
}

}  // namespace

SelfTestRunner in_process_runner(const Machine& machine) {
  // One for the accelerator, and one for kernels that have fallen back to the processor.
  const auto devices = std::make_shared<std::map<bool, harness::HarnessDevice>>();
  const auto examine = [=](const format::KernelT& kernel) -> FailureReason {
    if (!kernel.probes) return std::nullopt;
    const bool is_offloaded = format::is_offloaded(*kernel.code);
    Machine own = machine;
    if (!is_offloaded) own.accelerator.reset();
    FailureReason failure =
        run_stored_probes(devices->try_emplace(is_offloaded, own).first->second, kernel);
    if (failure) devices->erase(is_offloaded);  // a queue that has failed may stay so
    return failure;
  };
  return {examine, [threads = machine.threads](const std::shared_ptr<const Artifact>& artifact) {
            return failure_of(Module(artifact, threads));
          }};
}

FailureReason failure_of(const Module& module) {
  const format::AnswerT& answer = *module.model().answer;
  if (!answer.refusal.empty()) return std::nullopt;
  const auto [runs, refusal] =
      module.run_each(std::array{generated_inputs(module.inputs(), answer.ranges)});
  if (!refusal.empty()) return "it refuses valid inputs: " + refusal;
  const std::vector<Tensor>& outputs = runs[0];
  for (size_t i = 0; i < outputs.size(); ++i) {
    const format::ExpectedT& expected = *answer.outputs.at(i);
    if (const double distance = distance_from(expected, outputs[i]);
        distance > expected.allowance) {
      return fmt::format("output {} is {:.2g} times as far from the reference as rounding explains",
                         quote(module.outputs()[i].name), distance / expected.allowance);
    }
  }
  return std::nullopt;
}

bool was_checked_on(const format::ModelT& model, const Machine& machine) {
  const Accelerator device = machine.accelerator.value_or(Accelerator());
  return model.accelerator == device.name && model.driver == device.driver &&
         (model.device == machine.name || !format::uses_processor(model));
}

std::shared_ptr<const Artifact> labelled_for(const std::shared_ptr<const Artifact>& artifact,
                                             const Machine& machine) {
  if (was_checked_on(artifact->model(), machine)) return artifact;
  format::ModelT model = artifact->model();
  model.device = machine.name;
  format::set_accelerator(model, machine.accelerator);
  return std::make_shared<const Artifact>(model, artifact->weights());
}

std::shared_ptr<const Artifact> self_tested(const std::shared_ptr<const Artifact>& artifact,
                                            const Machine& machine, const SelfTestRunner& runner,
                                            const fs::path& cache) {
  const format::ModelT& model = artifact->model();
  format::require_support(model, machine.platform());
  if (was_checked_on(model, machine)) return artifact;
  const fs::path file = cache / "self-tests" / verdict_name(model, machine);
  const std::optional<Swaps> known = read_verdict(file);
  const Swaps swaps = known ? *known : test_kernels(model, machine, runner);
  auto repaired = labelled_for(artifact, machine);
  if (!swaps.empty()) {
    repaired = std::make_shared<const Artifact>(with_scalar_fallbacks(*repaired, swaps));
  }
  if (known) return repaired;
  if (const FailureReason failure = runner.model(repaired)) {
    refuse_artifact(machine, "the whole model", *failure);
  }
  if (runner.is_sure()) write_verdict(file, swaps);
  return repaired;
}

std::shared_ptr<Module> open_tested(std::shared_ptr<const Artifact> artifact,
                                    const Machine& machine, const SelfTestRunner& runner,
                                    const fs::path& cache, bool strict, const Opener& open) {
  artifact = self_tested(artifact, machine, runner, cache);
  report_fallbacks(*artifact, strict);
  std::shared_ptr<Module> module = open(artifact);
  // A driver compiles the source anew at each load, and can change without saying so.
  if (const FailureReason failure = machine.accelerator ? failure_of(*module) : std::nullopt) {
    refuse_artifact(machine, "the whole model", *failure);
  }
  return module;
}

void refuse_artifact(const Machine& machine, const std::string& what, const std::string& why) {
  const auto& device = machine.accelerator;
  throw CheckError("the artifact is wrong on {}: {} fails ({}); compile the model again there",
                   device ? quote(device->name) + " with the driver " + quote(device->driver)
                          : quote(machine.name),
                   what, why);
}

}  // namespace veritune
