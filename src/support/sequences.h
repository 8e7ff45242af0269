#pragma once

#include <cstddef>
#include <utility>

namespace veritune {

/// The others keep their order. A sequence that has no element at `from` stays as it is.
template <class Sequence>
void move_element(Sequence& sequence, size_t from, size_t to) {
  if (from >= sequence.size()) return;
  auto moved = std::move(sequence[from]);
  sequence.erase(sequence.begin() + static_cast<ptrdiff_t>(from));
  sequence.insert(sequence.begin() + static_cast<ptrdiff_t>(to), std::move(moved));
}

}  // namespace veritune
