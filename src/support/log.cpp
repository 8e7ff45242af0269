#include "support/log.h"

#include <fmt/core.h>

#include <utility>

namespace veritune {
namespace {

thread_local WarningHandler current_handler;

}  // namespace

void warn(const std::string& message) {
  if (current_handler) {
    current_handler(message);
  } else {
    fmt::print(stderr, "warning: {}\n", message);
  }
}

WarningScope::WarningScope(WarningHandler handler)
    : outer_(std::exchange(current_handler, std::move(handler))) {}

WarningScope::~WarningScope() {
  current_handler = std::move(outer_);
}

}  // namespace veritune
