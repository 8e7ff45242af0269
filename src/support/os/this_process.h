#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace veritune {

/// Changes in the child of a fork, from the first call on. A process id could come round again.
uint64_t fork_count();

/// The processors that this process may run on.
int available_processors();

/// The folder that `variable` names, or if that is no absolute path, `in_home` in the user's home;
/// and in it, the one of ours. It need not exist.
std::filesystem::path user_folder(const char* variable, const char* in_home);

inline std::filesystem::path cache_folder() {
  return user_folder("XDG_CACHE_HOME", ".cache");
}

/// Of the program or the library that this code is linked into.
std::filesystem::path own_folder();

/// Empty if it is not set.
std::string environment_variable(const char* name);

}  // namespace veritune
