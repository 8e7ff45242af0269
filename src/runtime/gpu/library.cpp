#include "runtime/gpu/library.h"

#include <dlfcn.h>

#include <algorithm>

#include "support/error.h"
#include "support/os/this_process.h"

namespace veritune::gpu {

Library::Library(std::string_view title, std::initializer_list<const char*> names)
    : title_(title), forks_(fork_count()) {
  for (const char* name : names) {
    if (handle_ == nullptr) handle_ = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  }
}

bool Library::is_usable() const {
  return forks_ == fork_count();
}

void Library::require_usable() const {
  if (!is_installed()) throw DeviceError("{} is not installed", title_);
  if (!is_usable()) {
    throw DeviceError(
        "{} cannot be used in the child of a process that has used it; start the child by "
        "spawning, not by forking",
        title_);
  }
}

void* Library::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) throw DeviceError("the {} library is too old: it lacks {}", title_, name);
  return address;
}

std::string on_one_line(std::string text) {
  std::ranges::replace_if(text, [](unsigned char letter) { return letter < ' '; }, ' ');
  text.erase(text.find_last_not_of(' ') + 1);
  return text.erase(0, text.find_first_not_of(' '));
}

std::string settings_of(std::initializer_list<const char*> variables) {
  std::string text;
  for (const char* name : variables) {
    if (const std::string value = environment_variable(name); !value.empty()) {
      text += fmt::format("; {}={}", name, on_one_line(value));
    }
  }
  return text;
}

}  // namespace veritune::gpu
