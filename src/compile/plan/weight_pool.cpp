#include "compile/plan/weight_pool.h"

#include <atomic>

#include "support/arithmetic.h"
#include "support/hash.h"
#include "support/os/parallel.h"

namespace veritune {
namespace {

bool is_plain(const format::WeightT& weight, const Constants& constants) {
  return format::to_packing(*weight.packing) ==
         probe::Packing::none(constants.at(weight.digest).size());
}

/// Whether a large constant can serve as it lies, as a table of embeddings does.
bool needs_no_copy(const format::WeightT& weight, const Constants& constants) {
  const std::span<std::byte> bytes = constants.at(weight.digest).bytes();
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
    const Tensor& source = constants.at(weight->digest);
    if (!block.data && consumes_ && needs_no_copy(*weight, constants)) {
      block.data = {std::make_shared<const Tensor>(source), source.bytes().data()};
      entries_[key] = {block.data, weight};
    }
    if (block.data) continue;
    ++readers[source.bytes().data()];  // one tensor may be packed in two ways
    missing.emplace_back(weight, size);
    size += round_up(block.size, 64);
  }
  if (missing.empty()) return with_sources(blocks, weights, constants);

  const auto memory = std::make_shared<const Pages>(size);
  constexpr int64_t least_consumed = int64_t{64} << 20;
  has_consumed_ = consumes_ && size >= least_consumed;
  // A tensor that is a block itself is never given up.
  for (const auto& [key, entry] : entries_) ++readers[entry.data.lock().get()];
  parallel_for(missing.size(), [&](size_t i) {
    const auto& [weight, start] = missing[i];
    const Tensor& source = constants.at(weight->digest);
    Block& block = blocks.at(weight->offset);
    probe::pack(source.dtype(), source.bytes(), format::to_packing(*weight->packing),
                memory->bytes().subspan(start, block.size));
    block.data = {memory, memory->data() + start};
    if (has_consumed_ && --readers.at(source.bytes().data()) == 0) discard(source.bytes());
  });
  for (const auto& [weight, start] : missing) {
    entries_[key_of(*weight)] = {blocks.at(weight->offset).data, weight};
  }
  return with_sources(blocks, weights, constants);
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
