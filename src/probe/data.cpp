#include "probe/data.h"

#include <cmath>
#include <functional>
#include <numeric>

namespace veritune::probe {
namespace {

/// SplitMix64, whose n-th number needs none of those before it.
uint64_t random_bits(uint64_t seed, uint64_t position) {
  uint64_t bits = seed + (position + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

template <class Source>
void pack_from(Source source, int64_t size, const Packing& packing, std::span<float> packed) {
  const size_t rank = packing.extents.size();
  const int64_t length = rank == 0 ? 1 : packing.extents.back();
  const int64_t step = rank == 0 ? 0 : packing.strides.back();
  std::vector<int64_t> position(rank);
  int64_t start = packing.offset;
  for (size_t done = 0; done < packed.size(); done += length) {
    for (int64_t i = 0; i < length; ++i) {
      const int64_t from = start + i * step;
      packed[done + i] = from >= 0 && from < size ? source(from) : 0;
    }
    for (size_t axis = rank; axis-- > 1;) {
      start += packing.strides[axis - 1];
      if (++position[axis - 1] < packing.extents[axis - 1]) break;
      start -= packing.strides[axis - 1] * position[axis - 1];
      position[axis - 1] = 0;
    }
  }
}

}  // namespace

int64_t Packing::size() const {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies());
}

void pack(std::span<const float> source, const Packing& packing, std::span<float> packed) {
  pack_from([&](int64_t from) { return source[from]; }, std::ssize(source), packing, packed);
}

void generate(const Recipe& recipe, int64_t size, const Packing& packing, std::span<float> packed) {
  const bool skips_zero = recipe.low <= 0 && recipe.high >= 0;
  const uint64_t choices = int64_t{recipe.high} - recipe.low + (skips_zero ? 0 : 1);
  const auto threshold = static_cast<uint64_t>(std::ldexp(double{recipe.density}, 32));
  const auto phase = static_cast<uint64_t>(std::ldexp(double{recipe.phase}, 32));
  const float scale = std::ldexp(1.0F, recipe.exponent);
  const auto element = [=](int64_t position) {
    const Needles& needles = recipe.needles;
    if (needles.period > 0 && position / needles.stride % needles.period == needles.position) {
      return needles.value;
    }
    const uint64_t bits = random_bits(recipe.seed, position);
    const int64_t pick = recipe.low + static_cast<int64_t>(((bits >> 32) * choices) >> 32);
    const int64_t integer =
        (pick + static_cast<int64_t>(skips_zero && pick >= 0)) | static_cast<int64_t>(recipe.odd);
    const bool is_kept = ((bits - phase) & 0xffffffff) < threshold;
    return is_kept ? static_cast<float>(integer) * scale : recipe.background;
  };
  pack_from(element, size, packing, packed);
}

}  // namespace veritune::probe
