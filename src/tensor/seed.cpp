#include "tensor/seed.h"

#include <random>

namespace veritune {

Tensor seed_tensor(uint64_t seed, uint64_t run) {
  return Tensor::of<uint64_t>({2}, {seed, run});
}

void Seeds::restart(uint64_t seed) {
  seed_ = seed;
  runs_ = 0;
  is_seeded_ = true;
}

Tensor Seeds::next() {
  if (is_seeded_) return seed_tensor(seed_, runs_++);
  std::random_device entropy;
  return seed_tensor(std::uniform_int_distribution<uint64_t>()(entropy), runs_++);
}

}  // namespace veritune
