#include "diagnose/judgement.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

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

}  // namespace veritune::diagnose
