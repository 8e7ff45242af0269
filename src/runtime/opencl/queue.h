#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/format.h"
#include "runtime/opencl/devices.h"

namespace veritune::opencl {

using Buffer = std::shared_ptr<_cl_mem>;
using Program = std::shared_ptr<_cl_kernel>;

/// A place in a buffer.
struct Location {
  cl_mem buffer;
  size_t offset;                 ///< in bytes
  size_t width = sizeof(float);  ///< of an element, in which a kernel counts
};

/// The driver's compiler refused a kernel. The message has the start of its log.
class BuildFailure : public DeviceError {
  using DeviceError::DeviceError;
};

/// A kernel, as the driver built it, allows fewer items or needs more local memory than it is
/// given.
class OverLimit : public DeviceError {
  using DeviceError::DeviceError;
};

/// A context and an in-order queue on one device. Whatever fails throws, at the latest in `finish`.
/// One thread uses it at a time.
class Queue {
 public:
  enum class Profiling : uint8_t { off, on };

  explicit Queue(Device device, Profiling profiling = Profiling::off);

  cl_command_queue handle() const { return queue_.get(); }

  Program build(const format::CodeT& code) const;
  Buffer allocate(size_t bytes) const;

  /// These wait for the transfer, and for all that was queued before it.
  void write(const Location& to, std::span<const std::byte> bytes);
  void read(const Location& from, std::span<std::byte> bytes);

  /// `operands` are the arguments, then the result.
  void launch(const Program& program, const format::CodeT& code,
              std::span<const Location> operands);
  /// Waits, and checks how each command ended. With profiling, returns the seconds that the driver
  /// claims for the last one; 0 if it will not say.
  double finish();

 private:
  void track(cl_int status, cl_event event, std::string_view call);

  Device device_;
  Profiling profiling_;
  std::shared_ptr<_cl_context> context_;
  std::shared_ptr<_cl_command_queue> queue_;
  std::vector<std::pair<std::shared_ptr<_cl_event>, std::string_view>> pending_;
};

}  // namespace veritune::opencl
