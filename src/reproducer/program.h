#pragma once

#include <string>

#include "check/kernel/checker.h"

namespace veritune {

/// What differs between the APIs' reproducers.
struct Kit {
  std::string_view driver;  ///< the C functions that the common part calls
  std::string_view libraries;
  std::string_view kernel_file;
  std::string_view language;
  std::string_view second_opinion;  ///< where else to run it
};

const Kit& kit_for(Api api);

/// A C program that needs only the device's API. It launches the candidate on the probe that the
/// verdict names, prints what is wrong, and then exits with 1; with 0 if nothing is, and 2 if it
/// cannot try.
std::string print_program(const Candidate& candidate, const KernelVerdict& verdict,
                          const Accelerator& device);

}  // namespace veritune
