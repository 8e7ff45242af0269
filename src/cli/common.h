// What several commands need.
#pragma once

#include <memory>

#include <string>
#include <vector>

#include "cli/commands.h"
#include "cli/inputs.h"
#include "compile/compile.h"

namespace veritune::cli {

CompileOptions compile_options(const Arguments& arguments);

/// Adds the device, the fallbacks and any reproducers of what has been compiled or loaded.
void add_provenance(const std::vector<Compiled>& parts, Report& report);

/// Fails before the work, not after it, if --output cannot be written or names a file being read.
/// A file that holds something is replaced only if it has the `extension`, or an artifact's or an
/// archive's signature: it could be the model's external data.
void require_output(const Arguments& arguments, const std::string& extension);

/// The same for --report.
void require_report(const Arguments& arguments);

/// If --report was given, writes the page that is made for the model's name.
void write_report(const Arguments& arguments,
                  const std::function<std::string(const std::string&)>& make_page, Report& report);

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

/// Aligned columns under their headings. A heading that starts with ">" is aligned to the right.
std::string table(const std::vector<std::vector<std::string>>& rows);

}  // namespace veritune::cli
