// What the harness needs from a device: memory, and a way to launch one candidate in it.
#pragma once

#include <functional>
#include <vector>

#include "runtime/format/probes.h"
#include "runtime/gpu/queue.h"
#include "runtime/harness/guarded.h"

namespace veritune::harness {

/// What a kernel was caught at.
class KernelFault : public Error {
 public:
  KernelFault(format::Fault fault, const std::string& detail, int64_t probe = 0,
              int64_t element = 0)
      : Error("{}", detail), fault(fault), probe(probe), element(element) {}

  format::Fault fault;
  int64_t probe;
  int64_t element;
};

/// Guarded memory, and its copy on the accelerator if there is one.
class Mirrored : public Guarded {
 public:
  Mirrored(size_t size, size_t width, probe::Poison kind, gpu::Queue* queue)
      : Guarded(size, width, kind),
        queue_(queue),
        copy_(queue != nullptr ? queue->allocate(with_zones().size()) : nullptr) {}

  gpu::Location location(size_t shift = 0) const {
    return {copy_.get(), zone + shift * width(), width()};
  }
  void send() const {
    if (copy_) queue_->write({copy_.get(), 0}, with_zones());
  }
  void fetch() const {
    if (copy_) queue_->read({copy_.get(), 0}, with_zones());
  }

 private:
  gpu::Queue* queue_;
  gpu::Buffer copy_;
};

struct Launch {
  std::vector<const Mirrored*> arguments;
  const std::vector<bool>& weights;  ///< for each argument
  const Mirrored& result;
  size_t shift;  ///< of the result within its memory, in elements
  format::Purpose purpose;
  bool is_first;
};

/// Runs a candidate once, and returns the seconds that it took. It may throw KernelFault.
using Launcher = std::function<double(const Launch&)>;

}  // namespace veritune::harness
