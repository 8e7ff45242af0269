#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/artifact.h"
#include "runtime/loaded_kernel.h"

namespace veritune {

/// An artifact, ready to run. Calls from several threads take turns, and a child of `fork` may go
/// on using it, unless it runs on an accelerator.
class Module {
 public:
  /// 0 threads means one for each available processor. An artifact for an accelerator is refused on
  /// any device or driver but the one that checked it; `load_module` checks it on another.
  explicit Module(std::shared_ptr<const Artifact> artifact, int threads = 0);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  const Artifact& artifact() const { return *artifact_; }
  const Signature& inputs() const { return inputs_; }
  const Signature& outputs() const { return outputs_; }
  int threads() const { return threads_; }

  /// If `step_seconds` is given, it receives the time of each of the artifact's steps. On an
  /// accelerator that means waiting for each, which slows the run.
  NamedTensors run(const NamedTensors& inputs, std::vector<double>* step_seconds = nullptr) const;

 private:
  struct Workspace;
  Workspace& workspace() const;

  std::shared_ptr<const Artifact> artifact_;
  Signature inputs_;
  Signature outputs_;
  int threads_;
  std::vector<std::optional<LoadedKernel>> kernels_;  ///< absent for one on the accelerator
  mutable std::atomic<Workspace*> workspace_ = nullptr;
};

}  // namespace veritune
