// Checks afresh, trusting no stored verdict.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "check/kernel/verdict.h"
#include "compile/compile.h"
#include "reference/hazards.h"

namespace veritune {

struct KernelAudit {
  std::string description;
  std::string schedule;
  KernelVerdict verdict;
};

struct Audit {
  std::shared_ptr<const Artifact> artifact;
  std::vector<KernelAudit> kernels;
  ModelVerdict model;
  std::vector<std::filesystem::path> reproducers = {};
  std::vector<reference::Hazard> hazards = {};  ///< of a model, on the inputs that it was judged on

  /// Whether anything gave a wrong result, even if something else has replaced it.
  bool has_finding() const;
};

/// A kernel's stored probes are few. One that has none gets the full set.
enum class Probing : uint8_t { full, stored };

/// A failure on an accelerator becomes one of the context's rejections.
KernelVerdict audit_kernel(const format::KernelT& stored, CompileContext& context, Probing probing);

/// With the artifact's target, and the accelerator that `accelerator_for` picks.
CompileOptions options_for(const format::ModelT& model, CompileOptions options,
                           const std::function<std::vector<Accelerator>(Api)>& list_devices);

/// The very code that an artifact holds, and the answer that it carries. The device is as
/// `options_for` has it, and the audit's artifact names it.
Audit audit(const std::shared_ptr<const Artifact>& artifact, const CompileOptions& options);

/// Compiles a model. If inputs are given, the whole model is judged on them too.
Audit audit(const Graph& model, CompileOptions options,
            const std::optional<NamedTensors>& inputs = std::nullopt);

}  // namespace veritune
