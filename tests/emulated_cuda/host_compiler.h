#pragma once

#include <string>

namespace emulated_cuda {

/// Compiles the source of one kernel into a shared object in the cache, and returns its path.
/// Throws a std::runtime_error that holds the compiler's log.
std::string compile_for_host(const std::string& source);

}  // namespace emulated_cuda
