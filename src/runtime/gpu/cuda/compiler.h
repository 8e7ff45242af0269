// NVRTC, which turns CUDA C++ into a GPU's code, and needs no GPU for that.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

namespace veritune::cuda {

/// IEEE 754, with no fused operation but those in the source.
inline constexpr std::array arithmetic_options{"--fmad=false", "--ftz=false", "--prec-div=true",
                                               "--prec-sqrt=true"};

/// ptxas spills a few registers if one more block then fits. A kernel that has spilled is compiled
/// again with this before it. Other kernels would only take registers that they do not need.
inline constexpr const char* without_spills = "#define ROOMY\n";

/// What a driver can load, and what the compiler said.
struct Image {
  std::string bytes;
  std::string log;
};

class Compiler {
 public:
  /// For a compute capability such as 90, and a driver's version such as 12040. It takes the file
  /// that VERITUNE_NVRTC names, or else the first that suits both, from NVIDIA's Python packages
  /// beside this one and then from the system. Throws DeviceError if there is none.
  Compiler(int capability, int driver_version);

  /// Such as "13.0".
  const std::string& version() const { return version_; }

  /// Throws gpu::BuildFailure.
  Image compile(const std::string& source, const std::vector<std::string>& more_options = {}) const;

 private:
  struct Nvrtc;

  /// Returns what is wrong with that file, or nothing once it is taken.
  std::string try_out(const std::string& file, int capability, int driver_version);

  std::shared_ptr<const Nvrtc> nvrtc_;
  std::string version_;
  std::vector<std::string> options_;
  bool knows_the_gpu_ = true;  ///< else it gives PTX for an older one, which the driver compiles
};

}  // namespace veritune::cuda
