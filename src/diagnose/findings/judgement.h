// What a diagnosis says of one result.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensor/shape.h"

namespace veritune::diagnose {

/// Of several that apply to a result, the last one is given. docs/diagnose.md defines them.
enum class Verdict : uint8_t {
  correct,
  unstable,
  undefined_behavior,
  reduced_precision,
  inconclusive,
  different_input,
  wrong,
  timeout,
  crash,
};

/// Such as "reduced-precision".
std::string_view name_of(Verdict verdict);

/// Where in a tensor the wrong elements lie, and how they relate to the right ones.
struct Pattern {
  std::string description;
  int64_t count = 0;
  Shape worst = {};  ///< the element that is furthest off
  bool has_non_finite = false;
  double intensity = 0;  ///< the relative error of the wrong elements alone
  /// If all of them are the right value times this, or plus that.
  std::optional<double> factor = {};
  std::optional<double> offset = {};
};

/// The largest error in each cell of a tensor that is seen along two of its axes, in allowances.
struct HeatMap {
  std::string rows;
  std::string columns;
  int64_t width = 0;
  std::vector<double> cells = {};
};

/// One tensor of a result. The three distances are relative, in the L2 norm.
struct Reading {
  std::string tensor;
  Shape shape;
  /// The model's nodes that lie between it and the tensors that it was judged on, in order.
  std::vector<std::string> nodes = {};
  Verdict verdict = Verdict::correct;
  double error = 0;
  double noise = 0;
  double allowed = 0;
  double severity = 0;        ///< in allowances
  bool is_misshapen = false;  ///< also if it is missing
  bool is_missing = false;
  Pattern pattern = {};
};

struct Judgement {
  Verdict verdict = Verdict::correct;
  /// A short name for what explains it, such as "tf32", "fp16-overflow" or "bgr".
  std::string cause = {};
  std::optional<int> mantissa_bits = {};
  std::optional<std::string> tensor = {};  ///< at which it starts, if that is known
  std::string summary = {};                ///< one clause
  std::vector<std::string> evidence = {};  ///< sentences
  std::string next_step = {};

  std::vector<Reading> outputs = {};  ///< each judged from the model's inputs
  /// In the model's order: the tensors that a result holds, each judged on the result's own
  /// operands; or those at which a runner's model was cut, each judged from the inputs.
  std::vector<Reading> layers = {};
  std::vector<std::string> faulty_nodes = {};
  std::string mapped_tensor = {};  ///< the first bad one
  std::vector<HeatMap> maps = {};
  std::string signature = {};  ///< by which two failures of a runner are the same

  /// The first output that has earned the verdict, unless that is `correct`.
  const Reading* first_bad_output() const;
};

/// A relative distance, such as "2.4e-03".
std::string distance_text(double distance);

/// A sentence on how far a tensor is from the reference.
std::string statement_of(const Reading& reading, bool is_on_own_operands = false);

/// Names the nodes among which a fault lies.
std::string span_of(const std::vector<std::string>& nodes);

}  // namespace veritune::diagnose
