// What NVRTC gives as a cubin or as PTX, and the driver loads: a line of text that names a file.
#pragma once

#include <dlfcn.h>

#include <cstdio>
#include <memory>
#include <optional>
#include <string>

#include "kernel.h"

namespace emulated_cuda {

constexpr int most_shared_bytes = 48 * 1024;

struct Image {
  bool is_ptx;
  int architecture;
  std::string path;  ///< of a shared object
};

inline std::string to_text(const Image& image) {
  return std::string("emulated ") + (image.is_ptx ? "ptx " : "cubin ") +
         std::to_string(image.architecture) + " " + image.path;
}

inline std::optional<Image> parse_image(const char* text) {
  char kind[6] = {};
  int architecture = 0;
  int length = 0;
  if (std::sscanf(text, "emulated %5s %d %n", kind, &architecture, &length) != 2) return {};
  return Image{std::string(kind) == "ptx", architecture, text + length};
}

/// Null if the file cannot be loaded. It stays loaded as long as the result lives.
inline std::shared_ptr<Kernel> load_kernel(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return nullptr;
  return {static_cast<Kernel*>(dlsym(library, "emulated_kernel")),
          [library](Kernel*) { dlclose(library); }};
}

inline bool fits_shared_memory(const Kernel& kernel) {
  return kernel.shared_end - kernel.shared_begin <= most_shared_bytes;
}

}  // namespace emulated_cuda
