// Tokenizers and chat templates are Python's libraries, so the package does this command's work.
#include "cli/commands/commands.h"
#include "cli/io/python.h"

namespace veritune::cli {

Report generate_command(const Arguments& arguments) {
  Json request{{"folder", arguments.file},
               {"prompt", arguments.prompt},
               {"raw", arguments.raw},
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

  hand_to_python(arguments, request);
}

}  // namespace veritune::cli
