#pragma once

#include "helpers/models.h"

namespace veritune::testing {

/// A kernel with open extents of some kind, and a schedule with tails, borders and several tasks.
struct OpenSubject {
  std::string name;
  Value (*build)(Net&, Extent first, Extent second);
  std::string schedule;
  std::string description;  ///< its kernel is the first whose description starts so

  /// Both lengths go from 1 to 1000.
  Kernel kernel() const;
};

const std::vector<OpenSubject>& open_subjects();

/// For each of the kernel's symbols, all of its first `count` lengths, in changing company.
std::vector<Shape> many_lengths(const Kernel& kernel, int64_t count);

}  // namespace veritune::testing
