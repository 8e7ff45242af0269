#pragma once

#include <span>
#include <vector>

namespace veritune::diagnose {

/// The angles among a few long vectors of finite numbers.
class Cosines {
 public:
  explicit Cosines(std::span<const std::vector<double>> vectors);

  /// Of two of them, once what `without` spans is taken from both. It is 0 if nothing is left.
  double between(size_t first, size_t second, std::span<const size_t> without = {}) const;

 private:
  std::vector<std::vector<double>> products_;  ///< of the vectors, at unit length
};

}  // namespace veritune::diagnose
