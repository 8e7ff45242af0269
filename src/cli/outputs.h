// What --output and --report name.
#pragma once

#include <functional>
#include <string>

#include "cli/commands.h"

namespace veritune::cli {

/// Fails before the work, not after it, if --output cannot be written or names a file being read.
/// A file that holds something is replaced only if it has the `extension`, or an artifact's or an
/// archive's signature: it could be the model's external data.
void require_output(const Arguments& arguments, const std::string& extension);

/// The same for --report.
void require_report(const Arguments& arguments);

/// If --report was given, writes the page that is made for the model's name.
void write_report(const Arguments& arguments,
                  const std::function<std::string(const std::string&)>& make_page, Report& report);

/// Says that a file was written; `key` is its name in JSON.
void add_written(const std::string& key, const std::string& path, Report& report);

}  // namespace veritune::cli
