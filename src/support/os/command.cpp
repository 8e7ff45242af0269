#include "support/os/command.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <optional>

#include "support/cancellation.h"
#include "support/clock.h"
#include "support/error.h"
#include "support/os/process.h"
#include "support/text.h"

namespace veritune {
namespace {

constexpr size_t longest_tail = 4096;

/// Waits a moment for output, and keeps the end of it. False if there was none.
bool read_some(int socket, std::string& tail) {
  pollfd waiting{socket, POLLIN, 0};
  if (poll(&waiting, 1, 10) <= 0) return false;
  std::array<char, 16384> chunk{};
  const ssize_t count = recv(socket, chunk.data(), chunk.size(), MSG_DONTWAIT);
  if (count <= 0) {
    poll(nullptr, 0, 2);  // it has closed its output, and may run on
    return false;
  }
  tail.append(chunk.data(), count);
  tail.erase(0, tail.size() - std::min(tail.size(), longest_tail));
  return true;
}

/// Returns what is left. The reader sees the end of its input once that is nothing.
std::span<const std::byte> write_some(int socket, std::span<const std::byte> input) {
  while (!input.empty()) {
    const ssize_t count = send(socket, input.data(), input.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count <= 0) return input;
    input = input.subspan(count);
  }
  shutdown(socket, SHUT_WR);
  return input;
}

std::string last_line_of(std::string text) {
  constexpr size_t longest_line = 400;
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  return text.substr(text.find_last_of("\r\n") + 1, longest_line);
}

}  // namespace

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char open_quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char character = text[i];
    if (open_quote == 0 && (character == ' ' || character == '\t' || character == '\n')) {
      is_in_word = false;
      continue;
    }
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    const char next = i + 1 < text.size() ? text[i + 1] : '\0';
    const bool escapes = character == '\\' && next != 0 &&
                         (open_quote == 0 || (open_quote == '"' && (next == '"' || next == '\\')));
    if (escapes) {
      words.back() += text[++i];
    } else if (open_quote == 0 ? character == '"' || character == '\'' : character == open_quote) {
      open_quote = open_quote == 0 ? character : '\0';
    } else {
      words.back() += character;
    }
  }
  if (open_quote != 0) throw InputError("the command {} leaves a quote open", quote(text));
  return words;
}

CommandEnding run_to_end(const std::vector<std::string>& words, double time_limit,
                         std::span<const std::byte> input) {
  std::optional<Process> process;
  try {
    process.emplace(words, Process::Errors::captured);
  } catch (const DeviceError& error) {
    throw InputError("{}", error.what());
  }
  const Stopwatch stopwatch;
  std::string tail;
  while (!process->has_ended() && stopwatch.seconds() < time_limit) {
    input = write_some(process->socket(), input);
    read_some(process->socket(), tail);
    stop_if_cancelled();
  }
  const bool timed_out = !process->has_ended();
  const Process::Ending ending = process->stop();
  // A child that has left the group could print for ever.
  for (int reads = 0; reads < 64 && read_some(process->socket(), tail);) ++reads;
  return {ending.signal != 0 ? 128 + ending.signal : ending.status, timed_out, ending.description,
          last_line_of(tail), tail};
}

}  // namespace veritune
