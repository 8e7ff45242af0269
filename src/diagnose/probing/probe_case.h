// A reference on one probe, against which a kernel's results are held. docs/kernels.md has the
// method.
#pragma once

#include "diagnose/judge/case.h"

namespace veritune::diagnose {

class ProbeCase {
 public:
  /// With `derives_bounds`, a model in 16 bits has to be computed in float32.
  ProbeCase(const Model& model, const NamedTensors& inputs, bool derives_bounds);

  struct Expected {
    std::string name;
    Tensor right;
    Tensor limits;   ///< infinite where more than one value is right
    double allowed;  ///< the L2 norm of all errors, relative to `scale`
    double scale;
  };
  std::vector<Expected> expected();

  /// In allowances, of its worst output. Up to 1 is right.
  double severity(const NamedTensors& result);
  /// The reference's outputs with every tensor in "float32", "tf32", "fp16" or "bf16".
  std::optional<NamedTensors> narrowed(std::string_view format);
  /// Whether the largest finite magnitude of any of its steps is outside that range, and not 0.
  bool leaves_range(double least, double most);

  /// Only with `seeks_causes` is a narrower arithmetic tried, which takes many runs.
  Judgement judge(const NamedTensors& result, bool seeks_causes);

  /// Whether it divides integers in a way at which a processor traps.
  bool can_trap() const;

 private:
  Case case_;
};

}  // namespace veritune::diagnose
