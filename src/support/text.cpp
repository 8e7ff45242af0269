#include "support/text.h"

namespace veritune {

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    if (code < 0x20 || code == 0x7f || character == '"' || character == '\\') {
      quoted += fmt::format("\\x{:02x}", code);
    } else {
      quoted += character;
    }
  }
  return quoted + '"';
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace veritune
