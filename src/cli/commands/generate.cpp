// Tokenizers and chat templates are Python's libraries, so the package does this command's work.
#include <unistd.h>

#include <array>

#include "cli/commands/commands.h"
#include "cli/io/options.h"
#include "support/os/files.h"
#include "support/text.h"

namespace veritune::cli {

Report generate_command(const Arguments& arguments) {
  Json request{{"folder", arguments.file},
               {"prompt", arguments.prompt},
               {"raw", arguments.raw},
               {"json", arguments.json},
               {"threads", arguments.threads}};
  if (!arguments.system.empty()) request["system"] = arguments.system;
  if (arguments.max_tokens) request["max_tokens"] = *arguments.max_tokens;
  if (arguments.top_k) request["top_k"] = *arguments.top_k;
  if (arguments.seed) request["seed"] = *arguments.seed;
  const auto add_number = [&](const char* key, std::string_view option, const std::string& text) {
    if (text.empty()) return;
    const std::vector<double> numbers = parse_numbers(option, text);
    if (numbers.size() != 1) throw InputError("{} takes one number", option);
    request[key] = numbers[0];
  };
  add_number("temperature", "--temperature", arguments.temperature);
  add_number("top_p", "--top-p", arguments.top_p);

  const std::string python = compile_options(arguments).python;
  const std::string text = request.dump(-1, ' ', true, Json::error_handler_t::replace);
  const std::array<const char*, 5> words{python.c_str(), "-m", "veritune._generate", text.c_str(),
                                         nullptr};
  execvp(words[0], const_cast<char* const*>(words.data()));
  throw DeviceError("cannot start {}, which has to have Veritune's package: {}", quote(python),
                    last_system_error());
}

}  // namespace veritune::cli
