#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "support/error.h"
#include "support/os/files.h"

namespace veritune {

/// A new folder that only this user can enter, removed with its content.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::error_code missing;
    const std::filesystem::path parent = std::filesystem::temp_directory_path(missing);
    if (missing) throw InputError("there is no folder for temporary files: {}", missing.message());
    name_ = std::filesystem::absolute(parent) / "veritune-XXXXXX";
    if (mkdtemp(name_.data()) == nullptr) {
      throw InputError("cannot create a folder in {}: {}", parent.string(), last_system_error());
    }
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(name_, ignored);
  }

  std::filesystem::path path() const { return name_; }

 private:
  std::string name_;
};

}  // namespace veritune
