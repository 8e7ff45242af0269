#include "cli/io/outputs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "cli/io/inputs.h"
#include "report/bug_report.h"
#include "report/html.h"
#include "runtime/format/artifact.h"
#include "support/os/output_file.h"
#include "tensor/io/npz.h"

namespace veritune::cli {

namespace fs = std::filesystem;

void require_outputs(const Arguments& arguments, std::vector<fs::path> also_read) {
  const std::string& output = arguments.output;
  if (output.empty() && arguments.report.empty()) return;
  std::vector<fs::path> read = files_read(arguments);
  std::ranges::move(also_read, std::back_inserter(read));
  if (arguments.command == "reduce") {
    report::require_reduction_folder(output, read);
  } else if (!output.empty()) {
    require_writable(output, arguments.command == "run" ? npz_file : artifact_file, read);
  }
  if (arguments.report.empty()) return;
  if (!output.empty() && is_same_file(arguments.report, output)) {
    throw InputError("--report and --output name the same file");
  }
  require_writable(arguments.report, report::page_file, read);
}

bool takes_standard_output(const Arguments& arguments) {
  struct stat own{};
  if (fstat(STDOUT_FILENO, &own) != 0 || S_ISCHR(own.st_mode)) return false;
  return std::ranges::any_of(std::array{arguments.output, arguments.report}, [&](const auto& path) {
    struct stat named{};
    return stat(path.c_str(), &named) == 0 && named.st_dev == own.st_dev &&
           named.st_ino == own.st_ino;
  });
}

void write_report(const Arguments& arguments,
                  const std::function<std::string(const std::string&)>& make_page, Report& report) {
  if (arguments.report.empty()) return;
  write_output(arguments.report, report::page_file,
               as_bytes(make_page(fs::path(arguments.file).filename())));
  add_written("report", arguments.report, report);
}

void add_written(const std::string& key, const std::string& path, Report& report) {
  report.json[key] = path;
  report.text += fmt::format("wrote {}\n", path);
}

}  // namespace veritune::cli
