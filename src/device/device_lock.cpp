#include "device/device_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <thread>

#include "support/cancellation.h"
#include "support/clock.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/text.h"

namespace veritune {

DeviceLock::Lock::Lock(const std::filesystem::path& path, const Address& address) {
  constexpr int flags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  constexpr double quiet_seconds = 30;
  // Another user's file opens only without O_CREAT.
  file_ = Descriptor(open(path.c_str(), flags | O_CREAT | O_EXCL, 0444));
  if (file_) fchmod(file_.number(), 0444);
  if (!file_) file_ = Descriptor(open(path.c_str(), flags));
  const Stopwatch waiting;
  for (bool has_warned = false; !file_ || flock(file_.number(), LOCK_EX | LOCK_NB) != 0;) {
    if (!file_ || errno != EWOULDBLOCK) {
      throw DeviceError("cannot lock {}: {}", quote(path.string()), last_system_error());
    }
    if (waiting.seconds() > quiet_seconds && !std::exchange(has_warned, true)) {
      warn(fmt::format("waiting for {}, since another process holds {}", to_string(address),
                       quote(path.string())));
    }
    stop_if_cancelled();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

// Closing it would not do, if the child of a fork has it too.
DeviceLock::Lock::~Lock() {
  flock(file_.number(), LOCK_UN);
}

DeviceLock::DeviceLock(const Address& address) {
  // Whoever has just had a turn would else take the next before a waiter wakes.
  const Lock next_in_line(lock_file_of(address) += ".next", address);
  device_.emplace(lock_file_of(address), address);
}

std::filesystem::path lock_file_of(const Address& address) {
  // Not $TMPDIR, in which users differ.
  return fmt::format("/tmp/veritune-{}.lock", Digest().add(to_string(address.with())).hex());
}

}  // namespace veritune
