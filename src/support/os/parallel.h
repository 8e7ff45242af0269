#pragma once

#include <cstddef>
#include <functional>
#include <future>
#include <string>
#include <vector>

namespace veritune {

/// Calls `work` for 0 to count - 1 on short-lived threads, and passes their warnings and
/// first exception on to the caller's. It is for the compiler's own work; kernels run on the
/// runtime's pool.
void parallel_for(size_t count, const std::function<void(size_t)>& work);

/// Work on a thread of its own. Destroying this waits for it.
class Background {
 public:
  explicit Background(std::function<void()> work);

  /// Its warnings and its exception become the caller's, the first time.
  void wait();
  /// Whether `wait` would return at once.
  bool has_ended() const;

 private:
  std::future<std::vector<std::string>> warnings_;
};

}  // namespace veritune
