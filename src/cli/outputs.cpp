#include "cli/outputs.h"

#include "cli/inputs.h"
#include "runtime/artifact.h"
#include "support/files.h"
#include "support/text.h"

namespace veritune::cli {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

void require_writable(const Arguments& arguments, const std::string& output,
                      const std::string& extension, std::string_view signature) {
  if (output.empty()) return;
  require_replaceable(output);
  for (const fs::path& read : files_read(arguments)) {
    if (resolved(read) == resolved(output)) {
      throw InputError("the output would replace {}, which this command reads",
                       quote(read.string()));
    }
  }
  if (!output.ends_with(extension) && fs::exists(output) && !fs::is_empty(output) &&
      !file_starts_with(output, signature)) {
    throw InputError("{} exists and is not a {} file; remove it first to replace it", quote(output),
                     extension);
  }
}

}  // namespace

void require_output(const Arguments& arguments, const std::string& extension) {
  require_writable(arguments, arguments.output, extension,
                   extension == ".vtm" ? Artifact::magic : "PK");
}

void require_report(const Arguments& arguments) {
  require_writable(arguments, arguments.report, ".html", "<!doctype html>");
  if (!arguments.report.empty() && resolved(arguments.report) == resolved(arguments.output)) {
    throw InputError("--report and --output name the same file");
  }
}

void write_report(const Arguments& arguments,
                  const std::function<std::string(const std::string&)>& make_page, Report& report) {
  if (arguments.report.empty()) return;
  replace_file(arguments.report, as_bytes(make_page(fs::path(arguments.file).filename())));
  add_written("report", arguments.report, report);
}

void add_written(const std::string& key, const std::string& path, Report& report) {
  report.json[key] = path;
  report.text += fmt::format("wrote {}\n", path);
}

}  // namespace veritune::cli
