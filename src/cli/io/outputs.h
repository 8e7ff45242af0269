// What --output and --report name.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "cli/io/arguments.h"
#include "cli/io/report.h"

namespace veritune::cli {

/// Fails before the work, not after it, if --output or --report may not be written. `also_read`
/// are files that the command line does not name, such as a model's external data.
void require_outputs(const Arguments& arguments, std::vector<std::filesystem::path> also_read = {});

/// Whether one of them is where the command would print.
bool takes_standard_output(const Arguments& arguments);

/// If --report was given, writes the page that is made for the model's name.
void write_report(const Arguments& arguments,
                  const std::function<std::string(const std::string&)>& make_page, Report& report);

/// Says that a file was written; `key` is its name in JSON.
void add_written(const std::string& key, const std::string& path, Report& report);

}  // namespace veritune::cli
