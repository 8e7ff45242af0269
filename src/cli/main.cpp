#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "cli/commands/commands.h"
#include "cli/io/outputs.h"
#include "support/cancellation.h"
#include "support/log.h"
#include "support/os/files.h"

namespace veritune::cli {
namespace {

Report failure(Exit status, const std::string& message) {
  print_diagnostic("error: " + message + "\n");
  return {{{"error", message}}, "", status};
}

/// `stream` is where the report goes.
Report execute(int count, const char* const* words, int& stream) {
  const std::map<std::string, Report (*)(const Arguments&)> commands{
      {"tune", tune_command},         {"compile", compile_command},
      {"run", run_command},           {"bench", bench_command},
      {"check", check_command},       {"inspect", inspect_command},
      {"diagnose", diagnose_command}, {"reduce", reduce_command},
      {"devices", devices_command},   {"operators", operators_command},
      {"agent", agent_command},       {"generate", generate_command},
      {"judge", judge_command}};
  try {
    const std::optional<Arguments> arguments = parse_arguments(count, words);
    if (!arguments) return {nullptr};
    if (takes_standard_output(*arguments)) stream = STDERR_FILENO;
    require_outputs(*arguments);
    return commands.at(arguments->command)(*arguments);
  } catch (const InputError& error) {
    return failure(Exit::bad_input, error.what());
  } catch (const UnsupportedError& error) {
    return failure(Exit::bad_input, error.what());
  } catch (const CheckError& error) {
    return failure(Exit::finding, error.what());
  } catch (const Cancelled&) {
    return failure(Exit::interrupted, "interrupted");
  } catch (const std::exception& error) {
    return failure(Exit::failure, message_of(error));
  }
}

Exit run(int count, const char* const* words) {
  // A file that we open must not take the place of a closed standard stream.
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  int stream = STDOUT_FILENO;
  Report report = execute(count, words, stream);
  // Looked for here, so that a command line which does not parse gets an object too.
  const bool json =
      std::count(words, words + count, std::string_view("--json")) > 0 && !report.json.is_null();
  // Names from a model need not be UTF-8.
  if (json) report.text = report.json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  if (!write_all(stream, as_bytes(report.text))) {
    return failure(Exit::failure, "cannot write to standard output: " + last_system_error()).status;
  }
  return report.status;
}

}  // namespace
}  // namespace veritune::cli

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape)
  return static_cast<int>(veritune::cli::run(count, words));
}
