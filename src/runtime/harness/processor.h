#pragma once

#include "runtime/harness/caches.h"
#include "runtime/harness/launcher.h"

namespace veritune::harness {

/// Launches native code on the agent's own threads.
class Processor {
 public:
  explicit Processor(const Machine& machine) : pool_(machine.threads), caches_(pool_, machine) {}

  Launcher load(const format::CodeT& code, const Shape& lengths);
  ThreadPool& pool() { return pool_; }

 private:
  void prepare(const Launch& launch, const std::vector<Guarded>& scratch);

  ThreadPool pool_;
  Caches caches_;
};

}  // namespace veritune::harness
