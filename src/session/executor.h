#pragma once

#include <memory>
#include <mutex>

#include "compile/context/device_pool.h"
#include "runtime/module.h"

namespace veritune {

/// Where finished models run: in this process, or in an agent on the device that the options name.
/// They share its threads and working memory. Another device is not contacted before it is needed.
class Executor {
 public:
  explicit Executor(const CompileOptions& options);

  bool is_local() const { return options_.address().is_local(); }
  int threads();
  /// With no accelerator.
  Machine processor();
  std::vector<Accelerator> accelerators(Api api);

  /// The artifact has been checked there.
  std::shared_ptr<Module> open(const std::shared_ptr<const Artifact>& artifact);

 private:
  class Connections;
  class RemoteModel;

  const std::shared_ptr<Connections>& remote();

  CompileOptions options_;
  std::shared_ptr<Workspace> workspace_;
  std::mutex mutex_;
  std::shared_ptr<Connections> remote_;
};

}  // namespace veritune
