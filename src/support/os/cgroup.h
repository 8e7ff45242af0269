#pragma once

#include <filesystem>
#include <optional>

namespace veritune {

/// How many processors' time the control groups allow this process, in either version of them.
/// Nothing if there is no limit. `root` is the file system's.
std::optional<double> processor_quota(const std::filesystem::path& root = "/");

}  // namespace veritune
