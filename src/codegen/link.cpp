#include "codegen/link.h"

#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <pthread.h>

#include <mutex>

#include "support/error.h"
#include "support/files.h"

LLD_HAS_DRIVER(elf)

namespace veritune::codegen {
namespace {

/// LLD keeps global state. A fork waits for the lock, so that its child finds it free.
std::mutex& linker_mutex() {
  static std::mutex mutex;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

}  // namespace

std::string link_library(const std::string& object) {
  const TemporaryFolder folder;
  const std::string input = folder.path() / "kernel.o";
  const std::string output = folder.path() / "kernel.so";
  const Descriptor file(open(input.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (!file || !write_all(file.number(), as_bytes(object))) {
    throw DeviceError("cannot write {}: {}", input, last_system_error());
  }

  std::string messages;
  llvm::raw_string_ostream log(messages);
  const std::scoped_lock lock(linker_mutex());
  const lld::Result result =
      lld::lldMain({"ld.lld", "-shared", "-z", "defs", "-z", "norelro", "--strip-all",
                    "--threads=1", "--no-mmap-output-file", "-o", output.c_str(), input.c_str()},
                   log, log, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0) throw InternalError("linking a kernel failed: {}", messages);
  return std::string(as_text(read_file(output).bytes()));
}

}  // namespace veritune::codegen
