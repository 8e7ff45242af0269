// The memory that a step touches, in bytes.
#pragma once

#include <functional>
#include <vector>

#include "runtime/format/numbers.h"

namespace veritune {

/// A part of a space, from `begin` to before `end`.
struct ByteRange {
  format::Space space;
  uint32_t port;
  int64_t begin;
  int64_t end;
  int64_t width = 1;  ///< of an element

  static ByteRange at(const format::Slot& slot, int64_t size, int64_t shift = 0) {
    return {slot.space(), slot.port(), slot.offset() + shift, slot.offset() + shift + size};
  }

  int64_t size() const { return end - begin; }
  auto operator<=>(const ByteRange&) const = default;
};

/// A launch's arguments, and then its result. Only a model for an accelerator says where that ends.
std::vector<ByteRange> operands_of(const format::ModelT& model, const format::StepT& launch,
                                   const format::Numbers& numbers);

/// The same, in place of what the list held.
void list_operands(const format::ModelT& model, const format::StepT& launch,
                   const format::Numbers& numbers, std::vector<ByteRange>& operands);

/// A copy of the step in which each slot of the weights has the offset that `moved` gives.
std::shared_ptr<format::StepT> with_weights_moved(format::StepT step,
                                                  const std::function<int64_t(int64_t)>& moved);

}  // namespace veritune
