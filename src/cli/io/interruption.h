// Lets Ctrl-C end long work in good order.
#pragma once

#include <atomic>

namespace veritune::cli {

/// From now on, the first SIGINT or SIGTERM only sets this flag, which is for a CancellationScope.
/// A second ends the process.
const std::atomic<bool>* note_interruptions();

}  // namespace veritune::cli
