// How an agent is started on one device.
#pragma once

#include <string>
#include <vector>

#include "device/address.h"
#include "support/error.h"

namespace veritune {

/// A device did not answer, or did not come back in time.
class Unreachable : public DeviceError {
  using DeviceError::DeviceError;
};

struct Route {
  Address address;               ///< never a pool's
  bool is_shared = false;        ///< others may want the device too, so requests take turns
  std::string cluster = {};      ///< the Ray cluster that queues for it, if any
  std::string python = {};       ///< an interpreter that has Ray and this package
  double reconnect_seconds = 0;  ///< for which a device that was lost is tried again
};

/// A command whose standard input and output are an agent's. The agent is uploaded first if the
/// device lacks this very one. Throws Unreachable, or DeviceError if there is no agent for it.
std::vector<std::string> agent_command(const Route& route);

/// The name of the emulator that the device is, if it is one.
std::string emulator_of(const Address& address);

}  // namespace veritune
