// veritune-agent: runs unchecked code on behalf of a host, over standard input and output.
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

#include "device/agent/server.h"

namespace {

/// A host that is killed cannot end an agent whose kernel never returns.
void exit_with_host() {
  pollfd output{STDOUT_FILENO, 0, 0};  // reports only a hang-up or an error
  while (poll(&output, 1, -1) <= 0) {
  }
  _exit(0);
}

}  // namespace

int main() {
  if (isatty(STDIN_FILENO) != 0) {
    std::fputs("veritune-agent is started by veritune, and takes no commands from a terminal\n",
               stderr);
    return 2;
  }
  // A crash is a verdict here, and should not wait for a core file.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  std::thread(exit_with_host).detach();
  veritune::agent::serve(veritune::Channel(STDIN_FILENO, STDOUT_FILENO));
  return 0;
}
