#include "runtime/format/derivation.h"

#include <algorithm>
#include <bit>

#include "probe/data.h"
#include "support/arithmetic.h"
#include "tensor/planes.h"

namespace veritune {
namespace {

constexpr double float_bytes = sizeof(float);
constexpr int64_t most_mixing_growth = 4;
constexpr double most_packing_growth = 2;

/// In bytes, or NaN if it is unsound.
double checked_size(const format::PackingT& packing) {
  const auto is_modest = [](int64_t number) { return number >= 0 && number <= max_elements; };
  double size = real(packing.width);
  for (const int64_t extent : packing.extents) size *= real(extent);
  const bool is_sound = std::has_single_bit<uint64_t>(packing.width) && packing.width <= 8 &&
                        packing.extents.size() == packing.strides.size() &&
                        is_modest(packing.offset) &&
                        std::ranges::all_of(packing.extents, is_modest) &&
                        std::ranges::all_of(packing.strides, is_modest);
  return is_sound ? size : std::numeric_limits<double>::quiet_NaN();
}

/// The bytes that it makes of a source of that size, or NaN if it is unsound.
double checked_size(const format::MixingT& mixing, int64_t source_size) {
  const double gathered = checked_size(*mixing.gathering);
  const int64_t entries = std::ssize(mixing.factors);
  const bool is_sound = mixing.unpacking->width == 4 && mixing.gathering->width == 4 &&
                        checked_size(*mixing.unpacking) == real(source_size) && mixing.size > 0 &&
                        real(mixing.size) * float_bytes <= real(source_size) &&
                        gathered <= real(source_size) && mixing.count > 0 &&
                        mixing.count <= entries && entries % mixing.count == 0 &&
                        entries / mixing.count <= most_mixing_growth * mixing.count &&
                        format::packed_size(*mixing.gathering) % (4 * mixing.count) == 0;
  return is_sound ? gathered / real(mixing.count) * real(entries) / real(mixing.count)
                  : std::numeric_limits<double>::quiet_NaN();
}

Tensor mixed(const format::MixingT& mixing, std::span<const std::byte> source) {
  const Tensor plain = Tensor::filled({DType::float32, {mixing.size}}, 0);
  probe::unpack(sizeof(float), source, format::to_packing(*mixing.unpacking), plain.bytes());
  const probe::Packing gathering = format::to_packing(*mixing.gathering);
  const Tensor planes({DType::float32, {gathering.size()}});
  probe::pack(DType::float32, plain.bytes(), gathering, planes.bytes());
  Tensor result(
      {DType::float32, {std::ssize(mixing.factors) / mixing.count, planes.size() / mixing.count}});
  mix_planes(planes.elements<float>(), mixing.count, mixing.factors, result.elements<float>());
  return result;
}

Block derived(const std::shared_ptr<format::DerivationT>& how, const Block& stored) {
  if (how->source < 0 || how->source_size < 0 || how->source_size > stored.size - how->source ||
      how->offset < stored.size || (how->source | how->offset) % 64 != 0 || !pays_to_derive(*how)) {
    throw InputError("its metadata is damaged");
  }
  const std::span source(stored.data.get() + how->source, static_cast<size_t>(how->source_size));
  const Tensor made = how->mixing ? mixed(*how->mixing, source) : Tensor();
  const int64_t size = format::packed_size(*how->packing);
  const auto memory = std::make_shared<const Pages>(static_cast<size_t>(size));
  probe::pack(integer_dtype(how->packing->width, false),
              how->mixing ? std::span<const std::byte>(made.bytes()) : source,
              format::to_packing(*how->packing), memory->bytes());
  return {{memory, memory->data()}, size, how};
}

}  // namespace

bool pays_to_derive(const format::DerivationT& how) {
  const double size = checked_size(*how.packing);
  const double source =
      how.mixing ? checked_size(*how.mixing, how.source_size) : real(how.source_size);
  return size >= 65536 && size <= most_packing_growth * source;
}

Blocks with_derived(const Block& stored,
                    const std::vector<std::shared_ptr<format::DerivationT>>& derivations) {
  double total = 0;
  for (const auto& how : derivations) total += checked_size(*how->packing);
  constexpr double most_growth =
      most_derivations_of_a_source * most_mixing_growth * most_packing_growth;
  if (!(total <= most_growth * real(stored.size))) {
    throw InputError("its metadata is damaged: the weights to derive have no plausible size");
  }
  Blocks blocks{{0, stored}};
  for (const auto& how : derivations) blocks[how->offset] = derived(how, stored);
  return blocks;
}

}  // namespace veritune
