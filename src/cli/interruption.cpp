#include "cli/interruption.h"

#include <atomic>
#include <csignal>

namespace veritune::cli {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

void note_interruptions() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

bool was_interrupted() {
  return interrupted;
}

void stop_if_interrupted() {
  if (was_interrupted()) throw Interrupted("interrupted");
}

}  // namespace veritune::cli
