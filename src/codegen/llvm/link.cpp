#include "codegen/llvm/link.h"

#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <future>
#include <mutex>

#include "support/error.h"
#include "support/files.h"

LLD_HAS_DRIVER(elf)

namespace veritune::codegen {
namespace {

std::string path_to(const Descriptor& file) {
  return fmt::format("/proc/self/fd/{}", file.number());
}

std::string read_to_end(const Descriptor& pipe) {
  std::string content;
  std::array<char, 16384> chunk{};
  while (const ssize_t count = read(pipe.number(), chunk.data(), chunk.size())) {
    ensure(count > 0 || errno == EINTR, "a pipe can be read");
    if (count > 0) content.append(chunk.data(), count);
  }
  return content;
}

void run_linker(const Descriptor& object, Descriptor output) {
  static std::mutex mutex;  // LLD keeps global state
  const std::scoped_lock lock(mutex);
  std::string messages;
  llvm::raw_string_ostream log(messages);
  const lld::Result result =
      lld::lldMain({"ld.lld", "-shared", "-z", "defs", "-z", "norelro", "--strip-all",
                    "--threads=1", "-o", path_to(output).c_str(), path_to(object).c_str()},
                   log, log, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0) throw InternalError("linking a kernel failed: {}", messages);
}

}  // namespace

// No folder need be writable. The output is a pipe because LLD would replace a file by renaming.
std::string link_library(const std::string& object) {
  const Descriptor input(memfd_create("veritune-object", MFD_CLOEXEC));
  std::array<int, 2> ends{};
  if (!input || !write_all(input.number(), as_bytes(object)) ||
      pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw DeviceError("cannot stage a kernel for linking: {}", last_system_error());
  }
  const Descriptor reading(ends[0]);
  Descriptor writing(ends[1]);
  std::future<std::string> library =
      std::async(std::launch::async, read_to_end, std::cref(reading));
  run_linker(input, std::move(writing));
  return library.get();
}

}  // namespace veritune::codegen
