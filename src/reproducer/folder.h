// The folder that a person sends to whoever is at fault.
#pragma once

#include <filesystem>

#include "check/kernel/checker.h"
#include "reproducer/shrink.h"

namespace veritune {

struct Finding {
  Accelerator device;
  TestCase original;
  KernelVerdict on_cpu;  ///< of the original's loop IR
  Shrunk shrunk;
  Candidate candidate;    ///< the shrunk kernel's
  KernelVerdict verdict;  ///< on that

  /// A time-out on the CPU proves nothing either way.
  bool is_our_bug() const { return on_cpu.is_miscompile(); }
};

/// Whether a folder has been written to its end.
bool is_complete(const std::filesystem::path& folder);

/// Writes README.md, reproducer.c, the kernel's source and graph.txt. None holds a weight or a name
/// from the model.
void write_folder(const std::filesystem::path& folder, const Finding& finding);

}  // namespace veritune
