#include "compile/context/borrowing.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace veritune {
namespace {

constexpr double farthest = 4;

/// A description's numbers, and the text that is left without them.
std::pair<Shape, std::string> split_numbers(const std::string& description) {
  std::pair<Shape, std::string> parts;
  const char* end = description.data() + description.size();
  for (const char* next = description.data(); next != end;) {
    if (*next >= '0' && *next <= '9') {
      next = std::from_chars(next, end, parts.first.emplace_back()).ptr;
    } else {
      parts.second += *next++;
    }
  }
  return parts;
}

/// The factor by which one extent has changed, if nothing else has.
std::optional<double> stretch_between(const std::string& first, const std::string& second) {
  const auto [numbers, text] = split_numbers(first);
  const auto [others, other_text] = split_numbers(second);
  if (text != other_text || numbers.size() != others.size()) return std::nullopt;
  double ratio = 1;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i] == others[i]) continue;
    const double own = static_cast<double>(numbers[i]) / static_cast<double>(others[i]);
    if (ratio != 1 && own != ratio) return std::nullopt;
    ratio = own;
  }
  return std::max(ratio, 1 / ratio);
}

}  // namespace

std::optional<Schedule> borrow_schedule(const Kernel& kernel, const Space& space,
                                        const std::vector<TrialRecord>& champions) {
  const std::string description = describe(kernel);
  std::optional<Schedule> nearest;
  double least = farthest;
  for (const TrialRecord& champion : champions) {
    const std::optional<double> stretch = stretch_between(description, champion.description);
    if (!stretch || *stretch > least) continue;
    if (const auto schedule = parse_schedule(champion.schedule);
        schedule && space.admits(*schedule)) {
      nearest = space.effective(*schedule);
      least = *stretch;
    }
  }
  if (!nearest) return std::nullopt;
  std::vector<Schedule> blocks = std::move(space.moves(*nearest).front());
  blocks.insert(blocks.begin(), *nearest);
  return std::ranges::min(blocks, {}, [&](const Schedule& it) { return space.estimate(it); });
}

}  // namespace veritune
