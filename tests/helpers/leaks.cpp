#include <dlfcn.h>

#include <initializer_list>

/// PoCL and Mesa leak, partly from libraries that they have unloaded by then, so no suppression
/// can name them. LeakSanitizer spares the few tests that load a driver into their own process.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] int __lsan_is_turned_off() {
  for (const char* loader : {"libOpenCL.so.1", "libvulkan.so.1"}) {
    if (dlopen(loader, RTLD_NOW | RTLD_NOLOAD) != nullptr) return 1;
  }
  return 0;
}

// GCC 12's sanitizer guesses the bounds of a loaded library's thread-local storage, such as LLVM's,
// and its search for leaks crashes when the guess is wrong.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "intercept_tls_get_addr=0";
}
