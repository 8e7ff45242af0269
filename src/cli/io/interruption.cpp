#include "cli/io/interruption.h"

#include <csignal>

namespace veritune::cli {

const std::atomic<bool>* note_interruptions() {
  static constinit std::atomic<bool> interrupted = false;
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  return &interrupted;
}

}  // namespace veritune::cli
