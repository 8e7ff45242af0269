#include "codegen/llvm/link.h"

#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <future>
#include <mutex>
#include <vector>

#include "support/error.h"
#include "support/os/files.h"

LLD_HAS_DRIVER(elf)
LLD_HAS_DRIVER(macho)

namespace veritune::codegen {
namespace {

/// macOS loads no library that does not name this one. Naming it takes no SDK, since nothing of it
/// is used.
constexpr std::string_view system_library = R"(--- !tapi-tbd
tbd-version: 4
targets: [ x86_64-macos, arm64-macos ]
install-name: /usr/lib/libSystem.B.dylib
...
)";

Descriptor staged(std::string_view content) {
  Descriptor file(memfd_create("veritune-object", MFD_CLOEXEC));
  if (!file || !write_all(file.number(), as_bytes(content))) {
    throw DeviceError("cannot stage a kernel for linking: {}", last_system_error());
  }
  return file;
}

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

std::vector<std::string> linker_words(const Platform& platform) {
  if (platform.system == System::macos) {
    return {"ld64.lld",
            "-dylib",
            "-arch",
            platform.isa == Isa::neon ? "arm64" : "x86_64",
            "-platform_version",
            "macos",
            "11.0",
            "11.0",
            "-install_name",
            "kernel.dylib",
            "-final_output",
            "kernel.dylib",
            "-x"};
  }
  std::vector<std::string> words{"ld.lld", "-shared", "-z", "defs", "-z", "norelro", "--strip-all"};
  // Android's pages may be that large on any processor.
  if (platform.system == System::android) words.insert(words.end(), {"-z", "max-page-size=16384"});
  return words;
}

void run_linker(std::vector<std::string> words, Descriptor output) {
  words.insert(words.end(), {"--threads=1", "-o", path_to(output)});
  std::vector<const char*> arguments;
  for (const std::string& word : words) arguments.push_back(word.c_str());
  static std::mutex mutex;  // LLD keeps global state
  const std::scoped_lock lock(mutex);
  std::string messages;
  llvm::raw_string_ostream log(messages);
  const lld::Result result = lld::lldMain(
      arguments, log, log, {{lld::Gnu, &lld::elf::link}, {lld::Darwin, &lld::macho::link}});
  if (result.retCode != 0) throw InternalError("linking a kernel failed: {}", messages);
}

}  // namespace

// No folder need be writable. The output is a pipe because LLD would replace a file by renaming.
std::string link_library(const std::string& object, const Platform& platform) {
  std::vector<Descriptor> inputs;
  inputs.push_back(staged(object));
  if (platform.system == System::macos) inputs.push_back(staged(system_library));
  std::vector<std::string> words = linker_words(platform);
  for (const Descriptor& input : inputs) words.push_back(path_to(input));

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw DeviceError("cannot open a pipe to the linker: {}", last_system_error());
  }
  const Descriptor reading(ends[0]);
  Descriptor writing(ends[1]);
  std::future<std::string> library =
      std::async(std::launch::async, read_to_end, std::cref(reading));
  run_linker(std::move(words), std::move(writing));
  return library.get();
}

}  // namespace veritune::codegen
