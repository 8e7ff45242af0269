#include "support/log.h"

#include <cstdio>
#include <utility>

namespace veritune {
namespace {

thread_local WarningHandler current_handler;

}  // namespace

void print_diagnostic(const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stderr);
}

void warn(const std::string& message) {
  if (current_handler) {
    current_handler(message);
  } else {
    print_diagnostic("warning: " + message + "\n");
  }
}

WarningScope::WarningScope(WarningHandler handler)
    : OnExit([outer = std::exchange(current_handler, std::move(handler))]() mutable {
        current_handler = std::move(outer);
      }) {}

}  // namespace veritune
