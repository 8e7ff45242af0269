// All that the runtime asks of an accelerator's driver.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/format/format.h"

namespace veritune::gpu {

/// Only the queue that made one, and its siblings, know what it points to.
using Buffer = std::shared_ptr<void>;
using Program = std::shared_ptr<void>;

/// A place in a buffer.
struct Location {
  void* buffer;
  size_t offset;                 ///< in bytes
  size_t width = sizeof(float);  ///< of an element, in which a kernel counts
};

struct Dispatch {
  Program program;
  int64_t tasks;
  int64_t items;
  std::vector<Location> operands;  ///< the arguments, then the result
  bool has_parameters = false;     ///< those of open code, as one more operand
};

/// Queues some dispatches, each after the one before. Their queue and their buffers outlive it.
using Recording = std::function<void()>;

/// The driver's compiler refused a kernel.
class BuildFailure : public DeviceError {
 public:
  /// The message has the start of the log.
  BuildFailure(std::string_view failure, std::string_view log);
};

/// A kernel needs more items, local memory, operands or types than it is allowed.
class OverLimit : public DeviceError {
  using DeviceError::DeviceError;
};

/// A call, or the command that it queued, has failed. The device may stay useless to this process.
class Failure : public DeviceError {
 public:
  Failure(std::string_view call, std::string_view status, bool is_exhaustion)
      : DeviceError("{} failed with {}", call, status), is_exhaustion_(is_exhaustion) {}
  /// Whether memory ran out, which says nothing about any kernel.
  bool is_exhaustion() const { return is_exhaustion_; }

 private:
  bool is_exhaustion_;
};

enum class Profiling : uint8_t { off, on };

/// An in-order queue on one device. Whatever fails throws, at the latest in `finish`. One thread
/// uses it at a time.
class Queue {
 public:
  Queue() = default;
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  virtual ~Queue() = default;

  /// Another queue, without profiling, that takes the same programs and buffers. Any thread may ask
  /// for one at any time, and use it while this one is in use.
  virtual std::unique_ptr<Queue> sibling() const = 0;

  virtual Program build(const format::CodeT& code) = 0;
  virtual Buffer allocate(size_t bytes) = 0;

  /// These wait for the transfer, and for all that was queued before it.
  virtual void write(const Location& to, std::span<const std::byte> bytes) = 0;
  virtual void read(const Location& from, std::span<std::byte> bytes) = 0;

  virtual Recording record(std::vector<Dispatch> dispatches) = 0;
  /// Waits, and checks how each command ended. With profiling, returns the seconds that the driver
  /// claims for the last recording, if that has one dispatch; 0 if it will not say.
  virtual double finish() = 0;
};

/// The elements before it in its buffer. Throws OverLimit if a kernel cannot count so far.
uint32_t elements_before(const Location& location);

}  // namespace veritune::gpu
