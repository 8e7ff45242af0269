// What a kernel's stages compute and read, whatever the schedule.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "graph/kernel/kernel.h"

namespace veritune {

/// A stage's reading of an argument or of an earlier stage.
struct Read {
  ValueId value;
  DType dtype;
  Extents shape;
  Access access;
  std::optional<Scalar> constant = {};  ///< if the value is one, and so is not in memory
  bool padded = false;                  ///< some index leaves the shape
  bool skippable = false;               ///< a term that reads outside may be left out
  bool packable = false;                ///< a weight that nothing else in the kernel reads
};

struct Stage {
  ValueId result;
  DType dtype;  ///< of the result
  size_t rank;

  /// The result's axes, the reduced ones, and one more of extent 1 that stands in for an axis
  /// that the stage lacks, so that a scalar needs no special case.
  Extents axes;

  std::optional<ValueId> reduction;
  ScalarOp combiner = ScalarOp::add;
  DType sum_dtype = DType::float32;  ///< of the reduction
  std::vector<Read> terms;           ///< the reduction's operands

  /// The reduced axes to loop over, outermost first. Never empty.
  std::vector<size_t> reduced;

  /// In a reproducible kernel, the number of partial results that the terms of the innermost of
  /// those axes are dealt to in turn. Else 0, and the schedule decides.
  int partials = 0;

  /// The most terms that one accumulator may take in a row. Only a sum of floats has a limit.
  int64_t block_length = std::numeric_limits<int64_t>::max();

  std::vector<ValueId> epilogue;  ///< the other nodes, in order
  std::vector<Read> others;       ///< what those read

  /// The axis of a Scatter, a Prefix or a Sort, which is then the whole epilogue. No task cuts it.
  std::optional<size_t> scanned;
  /// If the second factor is a table, that, and the axis of its rows. A tile spans all of them.
  std::optional<Tensor> table;
  size_t table_axis = 0;
  /// The axes that a task gains nothing by cutting, or cannot cut.
  std::vector<size_t> uncut;

  bool has_bytes = false;  ///< as the factors of a product
  /// The second one's hold two terms each. No loop runs along the axis that picks between them.
  bool has_nibbles = false;
  /// Whether the first one's terms also lie side by side, in whole groups of `dot_terms`.
  bool suits_dots = false;

  /// Whether its lines can share a vector, which they do only where they lie side by side.
  bool has_vectors = true;

  /// Whether it looks up what it has computed, so that each element is one long chain of loads.
  bool chases = false;

  /// The words of 4 bytes that its widest value takes for each lane.
  int words = 1;

  size_t spare_axis() const { return axes.size() - 1; }
  int64_t reads_of(ValueId value) const;
};

std::vector<Stage> stages_of(const Kernel& kernel);

/// A Sort starts by ordering runs of this length.
inline constexpr int64_t first_run = 16;

/// How often it then goes through its line.
int64_t merge_passes(const Stage& sort);

}  // namespace veritune
