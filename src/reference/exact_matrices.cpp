// The one file in which the compiler may form FMAs.
#include "reference/tiles.h"
#include "support/vectors.h"

namespace veritune::reference {

void multiply_exact_matrices(const Matrices<float>& product) {
  if (product.rows == 1) return multiply_matrices(product);
  with_widest_vectors([&]<size_t Bytes>(VectorSize<Bytes>) {
    multiply_in_tiles<float, Bytes, Bytes == 64 ? 8 : 6>(product);
  });
}

}  // namespace veritune::reference
