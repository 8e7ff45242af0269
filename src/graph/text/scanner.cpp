#include "graph/text/scanner.h"

#include <algorithm>
#include <cctype>

#include "support/error.h"
#include "support/text.h"

namespace veritune {

void Scanner::skip_space() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size()));
  if (rest_.starts_with('#')) rest_ = {};
}

bool Scanner::at_end() {
  skip_space();
  return rest_.empty();
}

bool Scanner::at_digit() {
  return !at_end() && rest_[0] >= '0' && rest_[0] <= '9';
}

bool Scanner::accept(std::string_view token) {
  skip_space();
  if (!rest_.starts_with(token)) return false;
  rest_.remove_prefix(token.size());
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!accept(token)) fail(quote(token));
}

std::string_view Scanner::word() {
  skip_space();
  const auto* end = std::ranges::find_if_not(
      rest_, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
  const std::string_view taken = rest_.substr(0, end - rest_.begin());
  if (taken.empty()) fail("a word");
  rest_.remove_prefix(taken.size());
  return taken;
}

std::string Scanner::quoted() {
  if (!accept("\"")) fail("a name in double quotes");
  std::string text;
  while (!rest_.starts_with('"')) {
    if (rest_.empty()) fail("a closing quote");
    if (rest_.starts_with("\\x")) {
      rest_.remove_prefix(2);
      text += static_cast<char>(hex_byte());
    } else {
      if (rest_[0] == '\\') fail("an escape of the form \\xNN");
      text += rest_[0];
      rest_.remove_prefix(1);
    }
  }
  rest_.remove_prefix(1);
  return text;
}

std::byte Scanner::hex_byte() {
  unsigned value = 0;
  if (rest_.size() < 2 ||
      std::from_chars(&rest_[0], &rest_[1] + 1, value, 16).ptr != &rest_[1] + 1) {
    fail("two hexadecimal digits");
  }
  rest_.remove_prefix(2);
  return static_cast<std::byte>(value);
}

std::vector<std::byte> Scanner::hex(int64_t count) {
  skip_space();
  std::vector<std::byte> bytes;  // grows with the text, whatever size the type claims
  while (std::ssize(bytes) < count) bytes.push_back(hex_byte());
  return bytes;
}

void Scanner::fail(std::string_view expected) const {
  throw InputError("expected {}, found {}", expected,
                   rest_.empty() ? "the end of the line" : quote(rest_.substr(0, 20)));
}

}  // namespace veritune
