#include "runtime/self_test/self_test.h"

#include <algorithm>
#include <map>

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

Swaps examine_kernels(const format::ModelT& model, const Machine& machine,
                      const Examiner& examiner) {
  Swaps swaps;
  for (uint32_t number = 0; number < model.kernels.size(); ++number) {
    const format::KernelT& kernel = *model.kernels[number];
    const Complaint complaint = examiner.kernel(kernel);
    if (!complaint) continue;
    if (!kernel.plain) refuse_artifact(machine, kernel.description, *complaint);
    if (const Complaint again = examiner.kernel(plain_variant_of(kernel))) {
      refuse_artifact(machine, kernel.description,
                      fmt::format("{}; and its plain variant too, with {}", *complaint, *again));
    }
    swaps.emplace(number, *complaint);
  }
  return swaps;
}

Complaint run_stored_probes(rig::Stand& stand, const format::KernelT& kernel) {
  try {
    rig::Rig rig = stand.set_up(*kernel.probes);
    const rig::Launcher launcher = stand.load(*kernel.code);
    for (int round = 0; round < shipping_launches; ++round) {
      rig.launch(*kernel.code, launcher, round, format::Purpose::check);
    }
    rig.finish_trial();
    return std::nullopt;
  } catch (const Error& error) {
    if (rig::fault_of(error) == format::Fault::error) throw;
    return error.what();
  }
}

}  // namespace

Examiner examiner_in_process(const Machine& machine) {
  // One for the accelerator, and one for kernels that have fallen back to the processor.
  const auto stands = std::make_shared<std::map<bool, rig::Stand>>();
  const auto examine = [=](const format::KernelT& kernel) -> Complaint {
    if (!kernel.probes) return std::nullopt;
    const bool is_offloaded = format::is_offloaded(*kernel.code);
    Machine own = machine;
    if (!is_offloaded) own.accelerator.reset();
    Complaint complaint =
        run_stored_probes(stands->try_emplace(is_offloaded, own).first->second, kernel);
    if (complaint) stands->erase(is_offloaded);  // a queue that has failed may stay so
    return complaint;
  };
  return {examine, [threads = machine.threads](const std::shared_ptr<const Artifact>& artifact) {
            return complaint_about(Module(artifact, threads));
          }};
}

Complaint complaint_about(const Module& module) {
  const format::AnswerT& answer = *module.model().answer;
  if (!answer.refusal.empty()) return std::nullopt;
  std::vector<Tensor> outputs;
  try {
    outputs = module.run_in_order(generated_inputs(module.inputs(), answer.ranges));
  } catch (const InputError& refusal) {
    return fmt::format("it refuses valid inputs: {}", refusal.what());
  }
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

void require_stored_answer(const Module& module, const Machine& machine) {
  if (const Complaint complaint = machine.accelerator ? complaint_about(module) : std::nullopt) {
    refuse_artifact(machine, "the whole model", *complaint);
  }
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
                                            const Machine& machine, const Examiner& examiner,
                                            const fs::path& cache) {
  const format::ModelT& model = artifact->model();
  format::require_support(model, machine.platform());
  if (was_checked_on(model, machine)) return artifact;
  const fs::path file = cache / "self-tests" / verdict_name(model, machine);
  const std::optional<Swaps> known = read_verdict(file);
  const Swaps swaps = known ? *known : examine_kernels(model, machine, examiner);
  auto repaired = labelled_for(artifact, machine);
  if (!swaps.empty()) {
    repaired = std::make_shared<const Artifact>(with_plain_variants(*repaired, swaps));
  }
  if (known) return repaired;
  if (const Complaint complaint = examiner.model(repaired)) {
    refuse_artifact(machine, "the whole model", *complaint);
  }
  if (examiner.is_sure()) write_verdict(file, swaps);
  return repaired;
}

void refuse_artifact(const Machine& machine, const std::string& what, const std::string& why) {
  const auto& device = machine.accelerator;
  throw CheckError("the artifact is wrong on {}: {} fails ({}); compile the model again there",
                   device ? quote(device->name) + " with the driver " + quote(device->driver)
                          : quote(machine.name),
                   what, why);
}

}  // namespace veritune
