// The entry points of NVRTC.
#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string_view>

#include "host_compiler.h"
#include "image.h"

namespace emulated_cuda {
namespace {

constexpr std::array architectures{75, 80, 90};

/// Each output ends with its NUL, and is empty if there is none.
struct Program {
  std::string source;
  std::string log{'\0'};
  std::string cubin;
  std::string ptx;
};

std::mutex mutex;
std::map<nvrtcProgram, std::shared_ptr<Program>> programs;
uintptr_t last_handle = 0;

std::shared_ptr<Program> find_program(nvrtcProgram handle) {
  const std::scoped_lock lock(mutex);
  return programs.contains(handle) ? programs[handle] : nullptr;
}

/// False if the option is unknown.
bool apply_option(const std::string& option, Image& image) {
  for (const int architecture : architectures) {
    for (const bool is_ptx : {false, true}) {
      const std::string name = (is_ptx ? "compute_" : "sm_") + std::to_string(architecture);
      if (option != "--gpu-architecture=" + name) continue;
      image = {is_ptx, architecture};
      return true;
    }
  }
  constexpr std::array<std::string_view, 5> others{"--fmad=false", "--ftz=false", "--prec-div=true",
                                                   "--prec-sqrt=true", "--minimal"};
  return std::ranges::count(others, option) > 0;
}

void compile(Program& program, Image image) {
  image.path = compile_for_host(program.source);
  // For PTX, it is the driver that assembles, and so refuses.
  if (!image.is_ptx) {
    const auto kernel = load_kernel(image.path);
    if (!kernel) throw std::runtime_error("cannot load " + image.path);
    if (!fits_shared_memory(*kernel)) {
      throw std::runtime_error("ptxas error   : Entry function uses too much shared data");
    }
    program.cubin = to_text(image) + '\0';
  }
  image.is_ptx = true;
  program.ptx = to_text(image) + '\0';
}

nvrtcResult give_size(nvrtcProgram handle, std::string Program::* output, size_t* size) {
  const auto program = find_program(handle);
  if (!program) return NVRTC_ERROR_INVALID_PROGRAM;
  if (size == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  *size = (*program.*output).size();
  return NVRTC_SUCCESS;
}

nvrtcResult give_bytes(nvrtcProgram handle, std::string Program::* output, char* bytes) {
  const auto program = find_program(handle);
  if (!program) return NVRTC_ERROR_INVALID_PROGRAM;
  if (bytes == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  std::ranges::copy(*program.*output, bytes);
  return NVRTC_SUCCESS;
}

}  // namespace
}  // namespace emulated_cuda

using namespace emulated_cuda;

nvrtcResult nvrtcVersion(int* major, int* minor) {
  if (major == nullptr || minor == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  *major = 13;
  *minor = 0;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  if (count == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  *count = architectures.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* supported) {
  if (supported == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  std::ranges::copy(architectures, supported);
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult result) {
  switch (result) {
    case NVRTC_SUCCESS: return "NVRTC_SUCCESS";
    case NVRTC_ERROR_INVALID_INPUT: return "NVRTC_ERROR_INVALID_INPUT";
    case NVRTC_ERROR_INVALID_PROGRAM: return "NVRTC_ERROR_INVALID_PROGRAM";
    case NVRTC_ERROR_INVALID_OPTION: return "NVRTC_ERROR_INVALID_OPTION";
    case NVRTC_ERROR_COMPILATION: return "NVRTC_ERROR_COMPILATION";
    default: return "NVRTC_ERROR unknown";
  }
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* handle, const char* source, const char* /*name*/,
                               int header_count, const char* const* /*headers*/,
                               const char* const* /*header_names*/) {
  if (handle == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (source == nullptr || header_count != 0) return NVRTC_ERROR_INVALID_INPUT;
  const std::scoped_lock lock(mutex);
  *handle = reinterpret_cast<nvrtcProgram>(++last_handle);  // NOLINT(performance-no-int-to-ptr)
  programs[*handle] = std::make_shared<Program>(Program{source});
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* handle) {
  const std::scoped_lock lock(mutex);
  if (handle == nullptr || programs.erase(*handle) == 0) return NVRTC_ERROR_INVALID_PROGRAM;
  *handle = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram handle, int count, const char* const* options) {
  const auto program = find_program(handle);
  if (!program) return NVRTC_ERROR_INVALID_PROGRAM;
  if (count < 0 || (count > 0 && options == nullptr)) return NVRTC_ERROR_INVALID_INPUT;
  *program = Program{program->source};
  Image image{true, architectures.front()};
  for (int i = 0; i < count; ++i) {
    if (options[i] == nullptr) return NVRTC_ERROR_INVALID_INPUT;
    if (apply_option(options[i], image)) continue;
    program->log.insert(0, std::string("nvrtc: error: unrecognized option ") + options[i] + "\n");
    return NVRTC_ERROR_INVALID_OPTION;
  }
  try {
    compile(*program, image);
  } catch (const std::runtime_error& error) {
    program->log.insert(0, error.what());
    return NVRTC_ERROR_COMPILATION;
  }
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram handle, size_t* size) {
  return give_size(handle, &Program::log, size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram handle, char* log) {
  return give_bytes(handle, &Program::log, log);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram handle, size_t* size) {
  return give_size(handle, &Program::cubin, size);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram handle, char* cubin) {
  return give_bytes(handle, &Program::cubin, cubin);
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram handle, size_t* size) {
  return give_size(handle, &Program::ptx, size);
}

nvrtcResult nvrtcGetPTX(nvrtcProgram handle, char* ptx) {
  return give_bytes(handle, &Program::ptx, ptx);
}
