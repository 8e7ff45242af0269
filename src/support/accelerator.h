// A device behind a driver, as schedules and records need to know it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace veritune {

/// Devices that want the same kind of schedule.
enum class Family : uint8_t { cpu, mali, adreno, desktop };

std::string_view name_of(Family family);

/// Where a device's float32 may fall short of IEEE 754.
struct Accuracy {
  bool rounds_division = true;  ///< and square roots; else they are within 2.5 and 3 ULP
  bool keeps_subnormals = true;
};

struct Accelerator {
  std::string name;      ///< unique on its machine
  std::string platform;  ///< with its short name, such as "Portable Computing Language (POCL)"
  std::string driver;    ///< all that identifies the software; verdicts hold for this very text
  Family family = Family::desktop;
  bool is_gpu = false;
  int64_t units = 1;
  int64_t lanes = 1;               ///< of its native float32 vector
  int64_t largest_group = 1;       ///< in items
  int64_t local_memory = 0;        ///< in bytes, for one group
  int64_t largest_allocation = 0;  ///< in bytes
  int64_t argument_bytes = 0;      ///< that a kernel's parameters may take
  Accuracy accuracy = {};
  bool has_float64 = true;

  /// The elements of the largest tensor that a kernel can take. It leaves room for guard zones, and
  /// keeps offsets within 31 bits.
  int64_t largest_tensor() const;
};

/// A CPU driver with no vectors of its own runs items in lockstep, so it counts as a desktop GPU.
Family family_of(std::string_view name_and_vendor, bool is_cpu, int64_t lanes);

/// The name that leaves the choice of a device to Veritune.
inline constexpr std::string_view default_device = "local";

/// The device of that name, or else the only one whose name or platform contains it, in any case.
/// The default is the GPU with the most units, or else a CPU. Throws InputError if the name fits
/// none or several, and DeviceError if there is no device at all.
Accelerator pick_accelerator(const std::vector<Accelerator>& devices, std::string_view name);

}  // namespace veritune
