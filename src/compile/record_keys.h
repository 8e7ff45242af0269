// What a stored verdict holds for.
#pragma once

#include <string>

#include "graph/kernel.h"
#include "records/records.h"
#include "runtime/format.h"
#include "support/machine.h"

namespace veritune {

/// A new driver is a new device: none of the old one's verdicts and times hold for it.
RecordScope scope_of(const Machine& machine);

/// Covers the code, the launch geometry and the packing.
std::string verdict_key(const Kernel& kernel, const format::CodeT& code);

}  // namespace veritune
