// Writing to a path that the user has named, where a slip of the name must not lose a file.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "support/os/files.h"

namespace veritune {

/// A file's content decides its kind, and not its name.
struct FileKind {
  std::string_view name;  ///< such as "a .vtm file"
  bool (*includes)(const InputFile&);
};

/// Throws InputError unless the path is free, or leads to a pipe, a device such as /dev/null, or a
/// writable file that is empty or of this kind. It must lead to none of the files that the call has
/// `read`. Call it before long work.
void require_writable(const std::filesystem::path& path, const FileKind& kind,
                      std::span<const std::filesystem::path> read = {});

/// Makes the same test, and replaces the file atomically. A pipe or a device is written to.
void write_output(const std::filesystem::path& path, const FileKind& kind, const Pieces& content,
                  std::span<const std::filesystem::path> read = {});

/// Also through links of either sort, and if it does not exist yet.
bool is_same_file(const std::filesystem::path& first, const std::filesystem::path& second);

}  // namespace veritune
