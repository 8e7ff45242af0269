// What a report says of the models that a command has compiled or loaded.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/io/arguments.h"
#include "cli/io/report.h"
#include "compile/compile.h"

namespace veritune::cli {

/// Adds the device, the fallbacks and any reproducers of what has been compiled or loaded.
void add_provenance(const std::vector<Compiled>& parts, Report& report);

/// Writes the artifact if --output was given, and adds what was compiled to the report.
void finish_compiling(const Arguments& arguments, const CompileOptions& options,
                      const std::vector<Compiled>& parts, Report& report);

void add_reproducers(const std::vector<std::filesystem::path>& folders, Report& report);

/// For a table, which also says where it runs if that is not where the model does.
std::string schedule_of(const format::ModelT& model, const format::KernelT& kernel);

Json fallbacks_of(const Artifacts& artifacts);

/// The one that failed, or else was inconclusive, or else came closest to its allowance.
ModelVerdict worst_of(const std::vector<ModelVerdict>& verdicts);

/// The first part that computes anything, which stands for all in a report.
const format::ModelT& principal_of(const Artifacts& artifacts);

Json to_json(const ModelVerdict& verdict);
std::string to_text(const ModelVerdict& verdict);

}  // namespace veritune::cli
