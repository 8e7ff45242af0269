// The sizes and offsets of an open model, for one run. artifact.fbs says how they are stored.
#pragma once

#include <optional>
#include <span>

#include "runtime/format/format.h"

namespace veritune::format {

class Numbers {
 public:
  /// Throws UnsupportedError if one overflows.
  Numbers(std::span<const Formula> formulas, std::span<const int64_t> lengths);

  int64_t operator()(int64_t stored) const { return stored >= 0 ? stored : values_.at(~stored); }
  Shape operator()(const Shape& stored) const;
  bool operator==(const Numbers&) const = default;

 private:
  Shape values_;
};

/// A kernel has come to code that was left out, since its check did not reach it.
class Trapped : public DeviceError {
 public:
  Trapped() : DeviceError("these shapes lead a kernel to a branch that was not checked") {}
};

/// What open code for an accelerator takes as its last operand.
std::vector<int32_t> parameters_of(const CodeT& code, std::span<const int64_t> lengths);

/// At the lengths that the numbers are for.
Signature to_signature(const std::vector<std::shared_ptr<PortT>>& ports, const Numbers& numbers);

/// Nothing if the facts are outside the domain.
std::optional<Shape> lengths_for(const DomainT& domain, std::span<const int64_t> facts);

/// The same for a model's first part, whose inputs have to have these names and ranks. One that is
/// not open has no lengths, and takes only its own shapes.
std::optional<Shape> lengths_for(const ModelT& model, const InputShapes& shapes);

/// Such as `"ids" [1..32, 1..512]`.
std::string describe_inputs(const ModelT& model);

}  // namespace veritune::format
