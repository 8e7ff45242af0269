// Each parser as a function of bytes, for libFuzzer and for the test that replays mutations.
#pragma once

#include <random>
#include <span>
#include <string>
#include <string_view>

namespace veritune::fuzz {

struct Target {
  std::string_view name;
  /// Parses, and checks what must hold of anything that parses.
  void (*parse)(std::string_view content);
  /// Something that parses, made by the format's own writer where there is one.
  std::string (*sample)();
};

std::span<const Target> targets();

/// False after an InputError or an UnsupportedError. Any other exception is a finding.
bool accepts(const Target& target, std::string_view content);

/// Changes an attribute, an operand, a type or a constant of an ONNX model, and keeps it
/// well-formed protobuf, which changing its bytes rarely does.
std::string mutated_model(std::string_view content, std::mt19937_64& random);

std::string sample_model();

}  // namespace veritune::fuzz
