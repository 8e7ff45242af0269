#include "cli/io/python.h"

#include <unistd.h>

#include <array>

#include "cli/io/options.h"
#include "support/os/files.h"
#include "support/text.h"

namespace veritune::cli {

void hand_to_python(const Arguments& arguments, Json request) {
  request["command"] = arguments.command;
  request["json"] = arguments.json;
  const std::string python = compile_options(arguments).python;
  const std::string text = request.dump(-1, ' ', true, Json::error_handler_t::replace);
  const std::array<const char*, 5> words{python.c_str(), "-m", "veritune._commands", text.c_str(),
                                         nullptr};
  execvp(words[0], const_cast<char* const*>(words.data()));
  throw DeviceError("cannot start {}, which has to have Veritune's package: {}", quote(python),
                    last_system_error());
}

}  // namespace veritune::cli
