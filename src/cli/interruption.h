// Lets Ctrl-C end long work in good order.
#pragma once

#include "support/error.h"

namespace veritune::cli {

/// From now on, the first SIGINT or SIGTERM is only noted. A second ends the process.
void note_interruptions();

bool was_interrupted();

class Interrupted : public Error {
  using Error::Error;
};

void stop_if_interrupted();

}  // namespace veritune::cli
