#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "device/address.h"
#include "graph/kernel/kernel.h"
#include "loop/loop.h"
#include "schedule/schedule.h"
#include "target/accelerator.h"
#include "target/platform.h"

namespace veritune {

struct CompileOptions {
  std::string target = "cpu";
  int threads = 0;                          ///< 0 means one for each available processor
  std::optional<std::filesystem::path> db;  ///< by default, in the user's cache folder
  bool strict = false;                      ///< a fallback is an error
  bool recheck = false;                     ///< stored verdicts and answers are not trusted
  /// Convolutions on the CPU may be Winograd's, in the runs whose inputs pass its guard.
  bool winograd = true;
  /// The outputs have the same bits with any threads, schedules and instruction set.
  bool reproducible = false;

  /// The seconds that building or launching a small kernel may take; larger kernels get more.
  double time_limit = 5;
  std::string device = std::string(default_device);  ///< as `parse_address` takes it
  /// For how long another device is tried again after it was lost.
  double reconnect_seconds = 120;
  /// The interpreter that has this package, for Ray and for other runtimes.
  std::string python = "python3";
  /// What saved code is for, if not for the device. That then checks the same schedules in its own
  /// instructions.
  std::optional<Platform> platform;
  /// Where each miscompile on an accelerator gets a folder; by default, beside the record store.
  std::optional<std::filesystem::path> reproducers;
  /// For shrinking all of those, a half at most for each. Tuning gives it a tenth of its budget at
  /// most.
  double shrink_seconds = 60;

  /// A session compiles each shape that it meets by itself.
  bool fixes_shapes = false;
  /// The model runs step by step, in a State. Its shapes then stay open even if `reproducible`.
  bool has_state = false;
  /// Nothing reads the model once a session has compiled it, as `WeightPool` describes.
  bool consumes_weights = false;
  /// A kernel with no record takes the tuned schedule of the nearest one that differs in extents
  /// only.
  bool borrows_schedules = false;
  /// This process is waiting to run the result. On the CPU it then checks the whole model itself,
  /// which is quicker than sending the weights to the agent. Kernels are still checked there.
  bool runs_at_once = false;

  /// These see the IR, and may change it: whatever they do is checked like everything else.
  /// The second is called from several threads.
  std::function<void(std::string_view pass, Graph&)> after_pass;
  std::function<void(const Kernel&, const Schedule&, loop::Function&)> after_lowering;

  /// Absent for the CPU.
  std::optional<Api> api() const { return api_named(target); }
  Address address() const { return parse_address(device); }
  /// The same, for the device's processor.
  CompileOptions for_processor() const;
};

/// From a triple and a processor's name, either of which may be empty.
std::optional<Platform> platform_from(const std::string& triple, const std::string& cpu);

/// So that they mean the same after the working directory has changed.
CompileOptions with_absolute_paths(CompileOptions options);

void require_known_target(const std::string& target);
void require_valid(const CompileOptions& options);

}  // namespace veritune
