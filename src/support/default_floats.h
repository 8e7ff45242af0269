#pragma once

#include <cfenv>

namespace veritune {

/// While it lives, this thread rounds to nearest and keeps subnormals, as the semantics say. The
/// program around us may have set other modes: -ffast-math and torch.set_flush_denormal do.
class DefaultFloats {
 public:
  DefaultFloats() {
    std::fegetenv(&outer_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloats(const DefaultFloats&) = delete;
  DefaultFloats& operator=(const DefaultFloats&) = delete;
  ~DefaultFloats() { std::fesetenv(&outer_); }

 private:
  std::fenv_t outer_{};
};

}  // namespace veritune
