// Runs a user's command, with no shell in between.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace veritune {

/// At spaces, honouring quotes and backslashes as a shell does. Nothing else is special.
std::vector<std::string> split_words(std::string_view text);

struct CommandEnding {
  int status = 0;  ///< its exit status, or 128 plus the signal
  bool timed_out = false;
  std::string description;
  std::string last_line;  ///< of all that it printed
  std::string tail;       ///< the last 4 KB of that
};

/// It gets a process group of its own, which ends with it, after `time_limit` seconds, or when the
/// work is cancelled. Throws InputError if it cannot be started.
CommandEnding run_to_end(const std::vector<std::string>& words, double time_limit,
                         std::span<const std::byte> input = {});

}  // namespace veritune
