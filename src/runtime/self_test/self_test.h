// An artifact on another processor, device or driver than the one that checked it.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "runtime/module.h"
#include "target/machine.h"

namespace veritune {

/// What is wrong, if anything.
using FailureReason = std::optional<std::string>;

/// Runs code on the device: in this process, or in an agent.
struct SelfTestRunner {
  std::function<FailureReason(const format::KernelT&)> kernel;
  std::function<FailureReason(const std::shared_ptr<const Artifact>&)> model;
  /// False once it has reported something that a busy machine can cause.
  std::function<bool()> is_sure = [] { return true; };
};

/// A driver that crashes or hangs then takes this process with it.
SelfTestRunner in_process_runner(const Machine& machine);

/// Of one run on the generated inputs, against the answer that the artifact carries.
FailureReason failure_of(const Module& module);

bool was_checked_on(const format::ModelT& model, const Machine& machine);

/// The same artifact if it names that machine already, or else a copy that does.
std::shared_ptr<const Artifact> labelled_for(const std::shared_ptr<const Artifact>& artifact,
                                             const Machine& machine);

/// The artifact, labelled for the machine. Unless it was checked there, each kernel runs its stored
/// probes, one that fails gives way to its scalar fallback, and the whole has to give its stored
/// answer. A pass is remembered in the folder `cache`, if that can be written. Throws CheckError if
/// the artifact cannot be made right, and UnsupportedError if it cannot run there.
std::shared_ptr<const Artifact> self_tested(const std::shared_ptr<const Artifact>& artifact,
                                            const Machine& machine, const SelfTestRunner& runner,
                                            const std::filesystem::path& cache);

/// What every load does: the self-test, the warnings, `open`, and on an accelerator one more run.
using Opener = std::function<std::shared_ptr<Module>(const std::shared_ptr<const Artifact>&)>;
std::shared_ptr<Module> open_tested(std::shared_ptr<const Artifact> artifact,
                                    const Machine& machine, const SelfTestRunner& runner,
                                    const std::filesystem::path& cache, bool strict,
                                    const Opener& open);

[[noreturn]] void refuse_artifact(const Machine& machine, const std::string& what,
                                  const std::string& why);

}  // namespace veritune
