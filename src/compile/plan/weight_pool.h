#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "runtime/format/artifact.h"

namespace veritune {

/// Constants by their digests.
using Constants = std::map<std::string, Constant>;
using WeightList = std::vector<std::shared_ptr<format::WeightT>>;

std::string digest_of(const Tensor& constant);

/// The model has to be read again.
struct WeightsConsumed : std::exception {};

/// Packs weights, each once for as long as any artifact holds it, so that the variants of a model
/// share them.
class WeightPool {
 public:
  /// With `consumes`, each of a large model's weights gives up its memory once it is packed, so the
  /// two never all exist together. Its model is useless from then on.
  explicit WeightPool(bool consumes = false) : consumes_(consumes) {}

  /// Throws WeightsConsumed if that has happened.
  void require_sources() const;

  /// A pool for the model once it has been read again, which starts with this one's blocks.
  std::shared_ptr<WeightPool> renewed() const;

  Blocks blocks_for(const WeightList& weights, const Constants& constants);

  /// The list that these blocks were made from.
  WeightList list_of(const Blocks& blocks) const;

 private:
  using Key = std::pair<std::string, probe::Packing>;
  struct Entry {
    std::weak_ptr<const std::byte> data;
    std::shared_ptr<format::WeightT> weight;
  };

  mutable std::mutex mutex_;
  std::map<Key, Entry> entries_;
  bool consumes_;
  std::atomic<bool> has_consumed_ = false;
};

}  // namespace veritune
