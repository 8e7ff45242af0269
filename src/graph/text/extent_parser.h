#pragma once

#include <map>

#include "graph/text/scanner.h"
#include "tensor/extent.h"

namespace veritune {

/// Reads extents as `to_string` writes them, and the lines that declare their symbols.
class ExtentParser {
 public:
  /// The rest of a line such as "length n0 from 1 to 512 typically 96".
  void declare(Scanner& scanner);

  Extent sum(Scanner& scanner, int depth = 0) const;

 private:
  Extent factor(Scanner& scanner, int depth) const;

  std::map<size_t, Symbol> symbols_;
};

}  // namespace veritune
