#include <cstdio>
#include <map>
#include <new>

#include "cli/commands.h"
#include "support/files.h"

namespace veritune::cli {
namespace {

Report failure(Exit status, const std::string& message) {
  fmt::print(stderr, "error: {}\n", message);
  return {{{"error", message}}, "", status};
}

/// `json` is set as soon as the command line is understood, so that errors can follow it too.
Report execute(int count, const char* const* words, bool& json) {
  const std::map<std::string, Report (*)(const Arguments&)> commands{
      {"tune", tune_command},   {"compile", compile_command}, {"run", run_command},
      {"bench", bench_command}, {"check", check_command},     {"inspect", inspect_command}};
  try {
    const std::optional<Arguments> arguments = parse_arguments(count, words);
    if (!arguments) return {};
    json = arguments->json;
    return commands.at(arguments->command)(*arguments);
  } catch (const InputError& error) {
    return failure(Exit::bad_input, error.what());
  } catch (const UnsupportedError& error) {
    return failure(Exit::bad_input, error.what());
  } catch (const CheckError& error) {
    return failure(Exit::finding, error.what());
  } catch (const std::bad_alloc&) {
    return failure(Exit::failure, "out of memory");
  } catch (const std::exception& error) {
    return failure(Exit::failure, error.what());
  }
}

Exit run(int count, const char* const* words) {
  bool json = false;
  Report report = execute(count, words, json);
  // Names from a model need not be UTF-8.
  if (json) report.text = report.json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  if (!write_all(fileno(stdout), as_bytes(report.text))) {
    return failure(Exit::failure, "cannot write to standard output: " + last_system_error()).status;
  }
  return report.status;
}

}  // namespace
}  // namespace veritune::cli

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape)
  return static_cast<int>(veritune::cli::run(count, words));
}
