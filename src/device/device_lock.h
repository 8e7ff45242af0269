#pragma once

#include <filesystem>
#include <optional>

#include "device/address.h"
#include "support/os/files.h"

namespace veritune {

/// Holds a device for one request, once all others on this machine have let go of it.
class DeviceLock {
 public:
  explicit DeviceLock(const Address& address);

 private:
  class Lock {
   public:
    Lock(const std::filesystem::path& path, const Address& address);
    ~Lock();

   private:
    Descriptor file_;
  };

  std::optional<Lock> device_;
};

/// The file that it locks.
std::filesystem::path lock_file_of(const Address& address);

}  // namespace veritune
