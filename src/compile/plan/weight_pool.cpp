#include "compile/plan/weight_pool.h"

#include <atomic>
#include <set>

#include "support/arithmetic.h"
#include "support/hash.h"
#include "support/os/parallel.h"
#include "tensor/planes.h"

namespace veritune {
namespace {

bool is_plain(const format::WeightT& weight, const Constants& constants) {
  return format::to_packing(*weight.packing) ==
         probe::Packing::none(constants.at(weight.digest).value.size());
}

/// Whether a large constant can serve as it lies, as a table of embeddings does.
bool needs_no_copy(const format::WeightT& weight, const Constants& constants) {
  const std::span<std::byte> bytes = constants.at(weight.digest).value.bytes();
  return bytes.size() >= size_t{1} << 20 && reinterpret_cast<uintptr_t>(bytes.data()) % 64 == 0 &&
         is_plain(weight, constants);
}

/// Notes each packed block whose constant is also there as it is, as a tied embedding's is.
Blocks with_sources(Blocks blocks, const WeightList& weights, const Constants& constants) {
  std::map<std::string, int64_t> plain;
  for (const auto& weight : weights) {
    if (is_plain(*weight, constants)) plain[weight->digest] = weight->offset;
  }
  for (const auto& weight : weights) {
    const auto found = plain.find(weight->digest);
    if (found == plain.end() || found->second == weight->offset) continue;
    const auto how = std::make_shared<format::DerivationT>();
    how->source = found->second;
    how->source_size = blocks.at(found->second).size;
    how->packing = weight->packing;
    blocks.at(weight->offset).derivation = how;
  }
  return blocks;
}

/// Whether it leaves out none of that many elements: no stride skips past what the smaller reach.
bool holds_all(const format::PackingT& packing, int64_t size) {
  std::multimap<int64_t, int64_t> by_stride;
  for (size_t axis = 0; axis < packing.extents.size(); ++axis) {
    by_stride.emplace(packing.strides[axis], packing.extents[axis]);
  }
  int64_t reach = 1;
  for (const auto& [stride, extent] : by_stride) {
    if (stride >= 0 && stride <= reach) reach += stride * (extent - 1);
    if (stride < 0) return false;
  }
  return packing.offset == 0 && reach >= size;
}

/// Notes each block that is a mixture of another's constant. A source is known by its memory,
/// since that may have been given up by now.
Blocks with_mixings(Blocks blocks, const WeightList& weights, const Constants& constants) {
  std::map<const void*, const format::WeightT*> stored;
  std::set<int64_t> sources;  // which a file has to hold
  for (const auto& weight : weights) {
    const Constant& constant = constants.at(weight->digest);
    if (const auto& how = blocks.at(weight->offset).derivation) sources.insert(how->source);
    if (!blocks.at(weight->offset).derivation && !constant.mixture &&
        holds_all(*weight->packing, constant.value.size())) {
      stored[constant.value.address()] = weight.get();
    }
  }
  for (const auto& weight : weights) {
    const Mixture* mixture =
        sources.contains(weight->offset) ? nullptr : constants.at(weight->digest).mixture.get();
    const auto found = mixture != nullptr ? stored.find(mixture->source.address()) : stored.end();
    if (found == stored.end() ||
        constants.at(found->second->digest).value.size() != mixture->source.size()) {
      continue;
    }
    const format::WeightT& source = *found->second;
    const auto how = std::make_shared<format::DerivationT>();
    how->source = source.offset;
    how->source_size = blocks.at(source.offset).size;
    how->packing = weight->packing;
    format::MixingT& mixing = *(how->mixing = std::make_shared<format::MixingT>());
    mixing.unpacking = source.packing;
    mixing.size = mixture->source.size();
    mixing.gathering = std::make_shared<format::PackingT>();
    mixing.gathering->extents = mixture->extents;
    mixing.gathering->strides = mixture->strides;
    mixing.gathering->offset = mixture->offset;
    mixing.count = mixture->count;
    mixing.factors = mixture->table;
    blocks.at(weight->offset).derivation = how;
  }
  return blocks;
}

Blocks with_derivations(const Blocks& blocks, const WeightList& weights,
                        const Constants& constants) {
  return with_mixings(with_sources(blocks, weights, constants), weights, constants);
}

}  // namespace

std::string digest_of(const Tensor& constant) {
  return Digest().add(name_of(constant.dtype())).add(constant.bytes()).hex();
}

void WeightPool::require_sources() const {
  if (has_consumed_) throw WeightsConsumed();
}

std::shared_ptr<WeightPool> WeightPool::renewed() const {
  const std::scoped_lock lock(mutex_);
  auto pool = std::make_shared<WeightPool>();
  pool->entries_ = entries_;
  return pool;
}

Blocks WeightPool::blocks_for(const WeightList& weights, const Constants& constants) {
  const std::scoped_lock lock(mutex_);
  require_sources();
  std::erase_if(entries_, [](const auto& entry) { return entry.second.data.expired(); });
  const auto key_of = [](const format::WeightT& weight) {
    return Key(weight.digest, format::to_packing(*weight.packing));
  };
  Blocks blocks;
  std::vector<std::pair<std::shared_ptr<format::WeightT>, int64_t>> missing;
  std::map<const std::byte*, std::atomic<int>> readers;
  int64_t size = 0;
  for (const auto& weight : weights) {
    const Key key = key_of(*weight);
    Block& block =
        blocks[weight->offset] = {entries_[key].data.lock(), format::packed_size(*weight->packing)};
    const Tensor& source = constants.at(weight->digest).value;
    if (!block.data && consumes_ && needs_no_copy(*weight, constants)) {
      block.data = {std::make_shared<const Tensor>(source), source.bytes().data()};
      entries_[key] = {block.data, weight};
    }
    if (block.data) continue;
    ++readers[source.bytes().data()];  // one tensor may be packed in two ways
    missing.emplace_back(weight, size);
    size += round_up(block.size, 64);
  }
  if (missing.empty()) return with_derivations(blocks, weights, constants);

  const auto memory = std::make_shared<const Pages>(size);
  constexpr int64_t least_consumed = int64_t{64} << 20;
  has_consumed_ = consumes_ && size >= least_consumed;
  // A tensor that is a block itself is never given up.
  for (const auto& [key, entry] : entries_) ++readers[entry.data.lock().get()];
  parallel_for(missing.size(), [&](size_t i) {
    const auto& [weight, start] = missing[i];
    const Tensor& source = constants.at(weight->digest).value;
    Block& block = blocks.at(weight->offset);
    probe::pack(source.dtype(), source.bytes(), format::to_packing(*weight->packing),
                memory->bytes().subspan(start, block.size));
    block.data = {memory, memory->data() + start};
    if (has_consumed_ && --readers.at(source.bytes().data()) == 0) discard(source.bytes());
  });
  for (const auto& [weight, start] : missing) {
    entries_[key_of(*weight)] = {blocks.at(weight->offset).data, weight};
  }
  return with_derivations(blocks, weights, constants);
}

WeightList WeightPool::list_of(const Blocks& blocks) const {
  const std::scoped_lock lock(mutex_);
  std::map<const std::byte*, const format::WeightT*> sources;
  for (const auto& [key, entry] : entries_) sources[entry.data.lock().get()] = entry.weight.get();
  WeightList list;
  for (const auto& [offset, block] : blocks) {
    list.push_back(std::make_shared<format::WeightT>(*sources.at(block.data.get())));
    list.back()->offset = offset;
  }
  return list;
}

}  // namespace veritune
