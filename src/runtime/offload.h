#pragma once

#include <functional>
#include <map>
#include <vector>

#include "runtime/artifact.h"
#include "runtime/opencl/queue.h"

namespace veritune {

/// A model's kernels and tensors on an accelerator.
///
/// Whatever memory an offloaded kernel touches lives there, and the rest on the host. A kernel that
/// has fallen back to the CPU fetches what it needs, and sends its result back.
class Offload {
 public:
  /// Where a slot's space begins on the host.
  using HostMemory = std::function<float*(const format::Slot&)>;

  /// Throws DeviceError unless the device and the driver are those that checked the artifact.
  explicit Offload(const Artifact& artifact);

  void send_inputs(const HostMemory& host);
  void launch(size_t step);
  /// Brings a step's operands to the host, calls `run`, and takes its result to the device.
  void around_host_step(size_t step, const HostMemory& host, const std::function<void()>& run);
  void wait() { queue_.finish(); }
  void fetch_outputs(const HostMemory& host);

 private:
  /// A part of a space, from `begin` to before `end`.
  struct Stretch {
    format::Space space;
    uint32_t port;
    int64_t begin;
    int64_t end;

    auto operator<=>(const Stretch&) const = default;
  };
  /// Overlapping tensors share an allocation, and others have their own, since a device limits the
  /// size of each.
  struct Bank {
    Stretch stretch;
    opencl::Buffer buffer;
  };
  enum class Direction : uint8_t { to_device, to_host };

  std::vector<Stretch> operands_of(const format::StepT& step) const;
  void allocate_banks();
  std::span<const Bank> banks_under(const Stretch& stretch) const;
  void move(Direction direction, const Stretch& stretch, const HostMemory& host);
  void move_all(Direction direction, format::Space space, const HostMemory& host);

  const format::ModelT& model_;
  opencl::Queue queue_;
  std::vector<opencl::Program> programs_;                 ///< null for a kernel on the CPU
  std::vector<Bank> banks_;                               ///< in order
  std::vector<std::vector<opencl::Location>> locations_;  ///< of each offloaded step's operands
};

}  // namespace veritune
