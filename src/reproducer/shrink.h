#pragma once

#include <functional>

#include "graph/kernel/kernel.h"
#include "schedule/schedule.h"

namespace veritune {

/// A kernel under a schedule.
struct TestCase {
  Kernel kernel;
  Schedule schedule;
};

struct Shrunk {
  TestCase test_case;
  int attempts = 0;
  bool is_minimal = false;  ///< no single step is left that keeps the fault
};

/// Makes the shapes smaller, the kernel shorter and the schedule simpler, a step at a time, and
/// keeps each step after which it `still_fails`. It asks before each attempt whether it
/// `may_go_on`.
Shrunk shrink(TestCase failing, const std::function<bool(const TestCase&)>& still_fails,
              const std::function<bool()>& may_go_on);

}  // namespace veritune
