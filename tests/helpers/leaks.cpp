#include <dlfcn.h>

/// PoCL and rusticl leak, partly from libraries that they have unloaded by then, so no suppression
/// can name them. LeakSanitizer spares the few tests that load a driver into their own process.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] int __lsan_is_turned_off() {
  return dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_NOLOAD) != nullptr ? 1 : 0;
}

// GCC 12's sanitizer guesses the bounds of a loaded library's thread-local storage, such as LLVM's,
// and its search for leaks crashes when the guess is wrong.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "intercept_tls_get_addr=0";
}
