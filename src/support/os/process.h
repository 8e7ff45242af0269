#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "support/os/files.h"

namespace veritune {

/// A child process whose standard input and output are one socket. It has a process group of its
/// own, so that Ctrl-C reaches only its parent, and it ends with this object.
class Process {
 public:
  /// Whether its standard error is ours, or that socket too.
  enum class Errors : uint8_t { shared, captured };

  explicit Process(const std::vector<std::string>& command, Errors errors = Errors::shared);
  ~Process();

  int socket() const { return socket_.number(); }

  struct Ending {
    int signal = 0;  ///< 0 if it exited
    std::string description;
    int status = 0;
  };

  bool has_ended() const;
  /// Until it has, for that many seconds at most.
  void wait(double seconds) const;

  /// Ends the process and its group if they still run, and says how it ended.
  Ending stop();

 private:
  Descriptor socket_;
  pid_t id_ = 0;
};

/// A file that is installed with the program or library that holds this code: beside it, or in
/// ../lib/veritune; or else in the installation that an outside program was built against.
std::filesystem::path companion_file(std::string_view name);

}  // namespace veritune
