#pragma once

#include <string>

#include "check/checker.h"

namespace veritune {

/// A C program that needs only OpenCL. It launches the candidate on the probe that the verdict
/// names, prints what is wrong, and then exits with 1; with 0 if nothing is, and 2 if it cannot
/// try.
std::string print_program(const Candidate& candidate, const Verdict& verdict,
                          const Accelerator& device);

}  // namespace veritune
