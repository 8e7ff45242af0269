#include "cli/commands/commands.h"
#include "device/device_lock.h"
#include "device/route.h"
#include "support/text.h"

namespace veritune::cli {

Report agent_command(const Arguments& arguments) {
  const Address address = parse_address(arguments.device);
  if (address.transport == Transport::pool) throw InputError("name one of the pool's devices");
  const std::vector<std::string> words = veritune::agent_command({address});
  return {{{"command", words}, {"lock", lock_file_of(address).string()}},
          join(words, " ", quote) + "\n"};
}

}  // namespace veritune::cli
