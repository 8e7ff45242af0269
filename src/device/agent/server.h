#pragma once

#include "device/channel.h"

namespace veritune::agent {

/// Answers requests until the host closes the channel.
void serve(const Channel& channel);

}  // namespace veritune::agent
