#pragma once

#include <span>
#include <vector>

#include "compile/compile.h"
#include "compile/context/context.h"
#include "support/os/files.h"
#include "support/os/temporary_folder.h"

namespace veritune::testing {

/// Options with a record store of their own.
struct Sandbox {
  TemporaryFolder folder;
  CompileOptions options{.threads = 2, .db = folder.path() / "records.db"};
};

/// Runs code in this process, with none of the check's machinery. `result` has the kernel's
/// enclosing shape.
void launch(const format::CodeT& code, const std::vector<Tensor>& arguments, void* result,
            const Shape& lengths = {});

/// The same, returning the kernel's own slice. Source code runs on the machine's accelerator.
Tensor launch(const Kernel& kernel, const format::CodeT& code, const std::vector<Tensor>& arguments,
              const Machine& machine = {});

/// The largest relative distance of a compiled model from the wide reference, on random inputs.
double distance_from_reference(const Graph& model, const Compiled& compiled);

}  // namespace veritune::testing
