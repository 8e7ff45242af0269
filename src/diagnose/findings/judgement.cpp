#include "diagnose/findings/judgement.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "support/text.h"

namespace veritune::diagnose {

std::string_view name_of(Verdict verdict) {
  constexpr std::array<std::string_view, 9> names{"correct",
                                                  "unstable",
                                                  "undefined-behavior",
                                                  "reduced-precision",
                                                  "inconclusive",
                                                  "different-input",
                                                  "wrong",
                                                  "timeout",
                                                  "crash"};
  return names.at(static_cast<size_t>(verdict));
}

const Reading* Judgement::first_bad_output() const {
  const auto found = std::ranges::find(outputs, verdict, &Reading::verdict);
  return verdict == Verdict::correct || found == outputs.end() ? nullptr : &*found;
}

std::string distance_text(double distance) {
  if (std::isinf(distance)) return "infinite";
  return distance == 0 ? "0" : fmt::format("{:.1e}", distance);
}

std::string statement_of(const Reading& reading, bool is_on_own_operands) {
  const std::string subject =
      is_on_own_operands ? "On its own operands, " + quote(reading.tensor) : quote(reading.tensor);
  if (reading.is_misshapen) return fmt::format("{}: {}.", subject, reading.pattern.description);
  const std::string pattern =
      reading.pattern.description.empty() ? "" : " " + reading.pattern.description + ".";
  if (reading.error == 0) return subject + " equals the reference.";
  if (reading.allowed == 0 || std::isinf(reading.error)) {
    return fmt::format("{} differs from the reference.{}", subject, pattern);
  }
  return fmt::format(
      "{} is {} from the float64 reference, where rounding gives {} and explains up to {}.{}",
      subject, distance_text(reading.error), distance_text(reading.noise),
      distance_text(reading.allowed), pattern);
}

std::string span_of(const std::vector<std::string>& nodes) {
  if (nodes.size() == 1) return nodes[0];
  if (nodes.size() <= 3) return join(nodes, " + ");
  return fmt::format("one of the {} nodes from {} to {}", nodes.size(), nodes.front(),
                     nodes.back());
}

}  // namespace veritune::diagnose
