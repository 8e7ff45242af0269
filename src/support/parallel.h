#pragma once

#include <cstddef>
#include <functional>

namespace veritune {

/// Calls `work` for 0 to count - 1 on short-lived threads, and passes their warnings and
/// first exception on to the caller's. It is for the compiler's own work; kernels run on the
/// runtime's pool.
void parallel_for(size_t count, const std::function<void(size_t)>& work);

}  // namespace veritune
