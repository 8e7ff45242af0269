// Checks what has been compiled again. An audit trusts no stored verdict.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "check/verdict.h"
#include "compile/compile.h"

namespace veritune {

struct KernelAudit {
  std::string description;
  std::string schedule;
  Verdict verdict;
};

struct Audit {
  std::shared_ptr<const Artifact> artifact;
  std::vector<KernelAudit> kernels;
  ModelVerdict model;
  std::vector<std::filesystem::path> reproducers = {};

  /// Whether anything gave a wrong result, even if something else has replaced it.
  bool has_finding() const;
};

/// The very code that an artifact holds, and the answer that it carries. The target is the
/// artifact's, and so is the device, unless the options name one or it is not here.
Audit audit(std::shared_ptr<const Artifact> artifact, CompileOptions options);

/// The artifact, ready for a Module on this machine. If its accelerator or driver is not the one
/// that checked it, it is checked again first, by the records' verdicts where they have them.
/// Throws CheckError if it fails there.
std::shared_ptr<const Artifact> admit(std::shared_ptr<const Artifact> artifact,
                                      const CompileOptions& options);

/// Compiles a model. If inputs are given, the whole model is judged on them too.
Audit audit(const Graph& model, CompileOptions options,
            const std::optional<NamedTensors>& inputs = std::nullopt);

}  // namespace veritune
