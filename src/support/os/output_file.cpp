#include "support/os/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "support/error.h"
#include "support/text.h"

namespace veritune {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_output(const fs::path& path, const std::string& why) {
  throw InputError("cannot write {}: {}", quote(path.string()), why);
}

/// It keeps nothing that writing could destroy.
bool is_stream(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  return fs::is_fifo(status) || fs::is_character_file(status);
}

void write_stream(const fs::path& path, const Pieces& content) {
  // A blocking open would wait for ever on a pipe that has no reader.
  const Descriptor stream(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  if (!stream && errno == ENXIO) refuse_output(path, "nothing reads from it");
  if (!stream || fcntl(stream.number(), F_SETFL, 0) != 0 || !write_all(stream.number(), content)) {
    refuse_output(path, last_system_error());
  }
}

/// Renaming onto a file asks only its folder for permission, and root is never refused.
bool is_write_protected(const fs::path& path) {
  using enum fs::perms;
  std::error_code ignored;
  return access(path.c_str(), W_OK) != 0 || (fs::status(path, ignored).permissions() &
                                             (owner_write | group_write | others_write)) == none;
}

/// SQLite keeps these beside a database, and deletes any that it cannot read.
bool is_journal(const fs::path& path) {
  const std::string name = path.string();
  const size_t dash = std::min(name.rfind('-'), name.size());
  const std::string ending = name.substr(dash);
  std::error_code ignored;
  return (ending == "-wal" || ending == "-shm" || ending == "-journal") &&
         fs::is_regular_file(name.substr(0, dash), ignored);
}

}  // namespace

bool is_same_file(const fs::path& first, const fs::path& second) {
  std::error_code error;
  if (fs::equivalent(first, second, error)) return true;
  const fs::path target = resolved(first, error);
  return !error && target == resolved(second, error);
}

void require_writable(const fs::path& path, const FileKind& kind, std::span<const fs::path> read) {
  if (is_stream(path)) return;
  require_replaceable(path);
  if (is_journal(path)) refuse_output(path, "that is the name of a database's journal");
  for (const fs::path& input : read) {
    if (is_same_file(path, input)) {
      throw InputError("the output would replace {}, which this command reads",
                       quote(input.string()));
    }
  }
  if (std::error_code ignored; !fs::exists(path, ignored)) return;
  if (const InputFile old(path); old.size() > 0 && !kind.includes(old)) {
    throw InputError("{} exists and is not {}; remove it first to replace it", quote(path.string()),
                     kind.name);
  }
  if (is_write_protected(path)) refuse_output(path, "it is write-protected");
}

void write_output(const fs::path& path, const FileKind& kind, const Pieces& content,
                  std::span<const fs::path> read) {
  require_writable(path, kind, read);
  is_stream(path) ? write_stream(path, content) : replace_file(path, content);
}

}  // namespace veritune
