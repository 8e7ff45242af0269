#include "support/os/process.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <thread>

#include "support/clock.h"
#include "support/error.h"
#include "support/os/this_process.h"
#include "support/text.h"

// In an outside program, <veritune/veritune.h> defines it. In our own it is null.
extern "C" [[gnu::weak, gnu::visibility("hidden")]] const char* const veritune_prefix;

namespace veritune {

Process::Process(const std::vector<std::string>& command, Errors errors) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw DeviceError("cannot create a socket: {}", last_system_error());
  }
  socket_ = Descriptor(ends[0]);
  const Descriptor childs_end(ends[1]);

  std::vector<std::string> words = command;
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, childs_end.number(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, childs_end.number(), STDOUT_FILENO);
  if (errors == Errors::captured) {
    posix_spawn_file_actions_adddup2(&actions, childs_end.number(), STDERR_FILENO);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error =
      posix_spawnp(&id_, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    errno = error;
    throw DeviceError("cannot start {}: {}", quote(command[0]), last_system_error());
  }
}

Process::~Process() {
  stop();
}

bool Process::has_ended() const {
  // It is not reaped, so that no other group can take its number.
  siginfo_t state{};
  return id_ == 0 || waitid(P_PID, id_, &state, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         state.si_pid != 0;
}

void Process::wait(double seconds) const {
  for (const Stopwatch waiting; !has_ended() && waiting.seconds() < seconds;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

Process::Ending Process::stop() {
  if (id_ == 0) return {};
  kill(-id_, SIGKILL);
  kill(id_, SIGKILL);  // it may have left its group
  int status = 0;
  while (waitpid(id_, &status, 0) < 0 && errno == EINTR) {
  }
  id_ = 0;
  if (WIFSIGNALED(status)) {
    const int signal = WTERMSIG(status);
    return {signal, fmt::format("signal {} ({})", signal, strsignal(signal))};
  }
  return {0, fmt::format("exit status {}", WEXITSTATUS(status)), WEXITSTATUS(status)};
}

std::filesystem::path companion_file(std::string_view name) {
  const std::filesystem::path folder = own_folder();
  std::vector<std::filesystem::path> places = {folder, folder.parent_path() / "lib/veritune"};
  if (&veritune_prefix != nullptr) {
    const std::filesystem::path prefix = veritune_prefix;
    places.insert(places.end(), {prefix / "bin", prefix / "lib/veritune"});
  }
  for (const std::filesystem::path& place : places) {
    if (std::error_code ignored; exists(place / name, ignored)) return place / name;
  }
  return folder / name;
}

}  // namespace veritune
