#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace veritune {

/// Takes the tokens of one line of the text form. Spaces separate them, and # starts a comment.
class Scanner {
 public:
  explicit Scanner(std::string_view line) : rest_(line) {}

  bool at_end();
  bool at_digit();

  /// Takes `token` if it comes next.
  bool accept(std::string_view token);
  void expect(std::string_view token);

  /// Letters, digits and underscores.
  std::string_view word();

  /// The inverse of `quote`.
  std::string quoted();

  /// Two hexadecimal digits for each byte.
  std::vector<std::byte> hex(int64_t count);

  template <class Number>
  Number number() {
    skip_space();
    Number value{};
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) fail("a number in range");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  [[noreturn]] void fail(std::string_view expected) const;

 private:
  void skip_space();
  std::byte hex_byte();

  std::string_view rest_;
};

}  // namespace veritune
