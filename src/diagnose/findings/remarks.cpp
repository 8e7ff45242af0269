#include "diagnose/findings/remarks.h"

#include <cmath>

#include "diagnose/oracle/disturbances.h"
#include "support/text.h"

namespace veritune::diagnose {
namespace {

std::optional<int64_t> first_nan_in(const Tensor& tensor) {
  if (!is_float(tensor.dtype()) || all_finite(tensor)) return std::nullopt;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (std::isnan(tensor.at(i))) return i;
  }
  return std::nullopt;
}

/// Where the model itself, in its own dtypes, first has a NaN, or else an infinity.
std::optional<std::string> own_non_finite(const Oracle& oracle, bool wants_nan) {
  std::optional<std::string> remark;
  const Widened& widened = oracle.widened();
  const auto watch = [&](const reference::Evaluated& it) {
    const Node& node = it.node();
    Tensor result = rounded_as_declared(it.result, widened.role(it));
    if (remark || &it.graph != &widened.graph() || node.name.empty() || all_finite(result)) {
      return result;
    }
    if (const std::optional<int64_t> at = first_nan_in(result); at && wants_nan) {
      remark = fmt::format("The model itself has NaN on these inputs, first at {} of {}{}.",
                           to_string(coordinates_of(*at, node.shape())), quote(node.name),
                           node.is<Input>() || node.origin.empty() ? "" : ", from " + node.origin);
    } else if (!wants_nan && !node.is<Input>() && !it.graph.is_constant(it.value)) {
      remark = fmt::format("The model itself reaches infinity on these inputs, first in {}.",
                           quote(node.name));
    }
    return result;
  };
  oracle.attempt(widened.graph(), oracle.inputs(), reference::Mode::drifting, watch);
  return remark;
}

int64_t count_flushed(const Tolerance& tolerance, const Tensor& actual) {
  if (tolerance.dtype() != DType::float32 || actual.dtype() != DType::float32) return 0;
  const std::span<double> right = tolerance.right().elements<double>();
  const std::span<float> own = actual.elements<float>();
  int64_t count = 0;
  for (size_t i = 0; i < own.size(); ++i) {
    const double size = std::abs(right[i]);
    count += own[i] == 0 && size > 0x1p-147 && size < 0x1p-126 ? 1 : 0;
  }
  return count;
}

void remark_on_tensor(const Tolerance& tolerance, const Tensor& actual, const Reading& reading,
                      std::map<std::string_view, std::string>& remarks) {
  const std::string name = quote(reading.tensor);
  if (actual.dtype() != tolerance.dtype()) {
    remarks.emplace(
        "dtype",
        fmt::format("{} is {} in the result and {} in the model; only its values are compared.",
                    name, name_of(actual.dtype()), name_of(tolerance.dtype())));
  }
  if (reading.verdict != Verdict::correct) return;
  if (const int64_t count = count_flushed(tolerance, actual); count > 0) {
    remarks.emplace("flushed",
                    fmt::format("It flushes subnormals to zero, harmlessly here: {} of {}.",
                                counted(count, "element"), name));
  }
  if (tolerance.unjudged() > 0) {
    remarks.emplace(
        "unjudged",
        fmt::format("Rounding decides whether {} of {} are finite, so those are not judged.",
                    counted(tolerance.unjudged(), "element"), name));
  }
  if (tolerance.allowed() > 0.25) {
    remarks.emplace("thin", fmt::format("The evidence is thin: the model's own noise is so large "
                                        "in {} that a fault could hide in it.",
                                        name));
  }
  if (tolerance.relies_on_typed(actual)) {
    remarks.emplace("typed", fmt::format("In {}, the model's own dtype overflows or absorbs what "
                                         "float64 keeps, and the result rightly follows it.",
                                         name));
  }
}

}  // namespace

std::vector<std::string> remarks_on(const Oracle& oracle, const NamedTensors& result,
                                    std::span<const Reading> readings, bool has_intermediates) {
  std::map<std::string_view, std::string> remarks;  // one of each kind
  bool has_own_nan = false;
  bool has_own_infinity = false;
  for (size_t output = 0; output < readings.size(); ++output) {
    const Reading& reading = readings[output];
    if (reading.is_misshapen) continue;
    const Tolerance& tolerance = oracle.tolerance(output);
    const Tensor& actual = result.at(reading.tensor);
    remark_on_tensor(tolerance, actual, reading, remarks);
    const std::optional<int64_t> nan = first_nan_in(actual);
    if (nan && has_intermediates) {
      remarks.emplace("NaN", fmt::format("Its first NaN is at {} of {}.",
                                         to_string(coordinates_of(*nan, actual.shape())),
                                         quote(reading.tensor)));
    }
    const bool is_right = reading.verdict == Verdict::correct;
    has_own_nan = has_own_nan || first_nan_in(tolerance.right()) || (nan && is_right);
    has_own_infinity = has_own_infinity || (is_right && !all_finite(actual));
  }
  std::vector<std::string> all;
  if (!has_intermediates && (has_own_nan || has_own_infinity)) {
    if (const auto remark = own_non_finite(oracle, has_own_nan)) all.push_back(*remark);
  }
  for (const auto& [kind, remark] : remarks) all.push_back(remark);
  return all;
}

}  // namespace veritune::diagnose
