#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "support/error.h"
#include "support/files.h"

namespace veritune::testing {

/// A new directory, removed with its content.
class TemporaryFolder {
 public:
  TemporaryFolder() { ensure(mkdtemp(name_.data()) != nullptr, "a temporary folder can be made"); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(name_, ignored);
  }

  std::filesystem::path path() const { return name_; }

 private:
  std::string name_ = std::filesystem::temp_directory_path() / "veritune-XXXXXX";
};

}  // namespace veritune::testing
