#include "diagnose/causes/cosines.h"

#include <algorithm>
#include <cmath>

#include "diagnose/oracle/tolerance.h"

namespace veritune::diagnose {

Cosines::Cosines(std::span<const std::vector<double>> vectors)
    : products_(vectors.size(), std::vector<double>(vectors.size())) {
  std::vector<double> norms;
  for (size_t i = 0; i < vectors.size(); ++i) {
    norms.push_back(norm_of(vectors[i]));
    for (size_t j = 0; j <= i; ++j) {
      double sum = 0;
      for (size_t k = 0; norms[i] > 0 && norms[j] > 0 && k < vectors[i].size(); ++k) {
        sum += (vectors[i][k] / norms[i]) * (vectors[j][k] / norms[j]);
      }
      products_[i][j] = products_[j][i] = sum;
    }
  }
}

double Cosines::between(size_t first, size_t second, std::span<const size_t> without) const {
  constexpr double nothing = 1e-12;
  std::vector<std::vector<double>> left = products_;
  for (const size_t gone : without) {
    const std::vector<double> pivot = left[gone];
    for (size_t i = 0; pivot[gone] > nothing && i < left.size(); ++i) {
      for (size_t j = 0; j < left.size(); ++j) left[i][j] -= pivot[i] * pivot[j] / pivot[gone];
    }
  }
  if (std::min(left[first][first], left[second][second]) <= nothing) return 0;
  return left[first][second] / std::sqrt(left[first][first] * left[second][second]);
}

}  // namespace veritune::diagnose
