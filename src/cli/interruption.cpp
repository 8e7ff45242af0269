#include "cli/interruption.h"

#include <csignal>

namespace veritune::cli {
namespace {

volatile std::sig_atomic_t interrupted = 0;

}  // namespace

void note_interruptions() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

bool was_interrupted() {
  return interrupted != 0;
}

void stop_if_interrupted() {
  if (was_interrupted()) throw Interrupted("interrupted");
}

}  // namespace veritune::cli
