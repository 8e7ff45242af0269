#include "optimize/regions.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/traits.h"
#include "support/hash.h"
#include "support/text.h"

namespace veritune {
namespace {

/// Stages by the values that end them.
using Stages = std::set<ValueId>;

/// Enough for Softmax or a normalisation with a stage before and after it.
constexpr size_t most_row_stages = 6;
constexpr size_t most_row_nodes = 48;

/// How a stage reads its operands, which decides what it is worth fusing with.
enum class Pattern : uint8_t { rowwise, depthwise, pointwise, other };

Pattern pattern_of(const Graph& graph, const Node& node) {
  // A probe could not tell what a comparison of two inexact results should give.
  if (node.is<Elementwise>()) {
    return is_discontinuous(graph, node) ? Pattern::other : Pattern::rowwise;
  }
  if (!node.reduces() || node.shape().empty()) return Pattern::other;
  const Shape axes = concatenate(node.shape(), reduced_extents(node));
  const Access access = access_of(graph, node, 0);
  const bool slides = std::ranges::any_of(access, [&](const Affine& index) {
    const auto moves = [&](const Affine::Term& term) { return axes[term.variable] > 1; };
    return std::ranges::count_if(index.terms(), moves) > 1;
  });
  if (node.is<Reduce>()) return slides ? Pattern::other : Pattern::rowwise;
  const size_t last = node.shape().size() - 1;
  if (!graph[node.operands[1]].is<Constant>() || !uses(access_of(graph, node, 1), last)) {
    return Pattern::other;
  }
  if (slides) return uses(access, last) ? Pattern::depthwise : Pattern::other;
  return uses(access, last) ? Pattern::other : Pattern::pointwise;
}

class Cutter {
 public:
  Cutter(const Graph& graph, size_t body)
      : graph_(graph),
        body_(body),
        users_(users_of(graph)),
        is_output_(output_flags(graph)),
        stage_of_(assign_stages(graph)) {
    for (ValueId value = 0; value < graph.size(); ++value) {
      if (stage_of_[value] != no_stage) members_[stage_of_[value]].push_back(value);
    }
  }

  std::vector<Region> run() const {
    std::vector<Region> regions;
    Stages taken;
    for (ValueId last = graph_.size(); last-- > 0;) {
      if (stage_of_[last] != last || taken.contains(last)) continue;
      const Stages stages = grow(last);
      taken.insert(stages.begin(), stages.end());
      Region& region = regions.emplace_back();
      if (stages.size() > 1) region.alternatives.push_back({extract(stages)});
      Alternative& split = region.alternatives.emplace_back();
      for (const ValueId stage : stages) split.push_back(extract({stage}));
    }
    std::ranges::reverse(regions);
    return regions;
  }

 private:
  Pattern pattern(ValueId stage) const {
    for (const ValueId member : members_.at(stage)) {
      if (graph_[member].is<Gather>()) return Pattern::other;
    }
    for (const ValueId member : members_.at(stage)) {
      const Pattern own = pattern_of(graph_, graph_[member]);
      if (own != Pattern::rowwise) return own;
    }
    return Pattern::rowwise;
  }

  /// The stages that `group` reads and that nothing else needs.
  Stages private_producers(const Stages& group) const {
    Stages producers;
    const auto in_group = [&](ValueId user) { return group.contains(stage_of_[user]); };
    for (const ValueId stage : group) {
      for (const ValueId member : members_.at(stage)) {
        for (const ValueId operand : graph_[member].operands) {
          if (stage_of_[operand] == operand && !group.contains(operand) && !is_output_[operand] &&
              std::ranges::all_of(users_[operand], in_group)) {
            producers.insert(operand);
          }
        }
      }
    }
    return producers;
  }

  /// The stages that may share a kernel with `last`.
  Stages grow(ValueId last) const {
    Stages group{last};
    size_t nodes = members_.at(last).size();
    const auto add_producer = [&](Pattern wanted, bool must_feed_reduction) {
      for (const ValueId producer : private_producers(group)) {
        const bool feeds = graph_[users_[producer][0]].reduces() && users_[producer].size() == 1;
        if (pattern(producer) == wanted && (feeds || !must_feed_reduction) &&
            nodes + members_.at(producer).size() <= most_row_nodes) {
          nodes += members_.at(producer).size();
          return group.insert(producer).second;
        }
      }
      return false;
    };
    if (pattern(last) == Pattern::pointwise) add_producer(Pattern::depthwise, true);
    if (pattern(last) == Pattern::rowwise) {
      while (group.size() < most_row_stages && add_producer(Pattern::rowwise, false)) {
      }
    }
    return group;
  }

  bool is_finite(ValueId constant) const {
    const auto [entry, is_new] = is_finite_.emplace(constant, false);
    if (is_new) entry->second = all_finite(graph_[constant].as<Constant>()->value);
    return entry->second;
  }

  Call extract(const Stages& stages) const {
    std::set<ValueId> nodes;
    for (const ValueId stage : stages) {
      nodes.insert(members_.at(stage).begin(), members_.at(stage).end());
    }
    Call call{{}, {}, *stages.rbegin(), body_};
    Kernel& kernel = call.kernel;
    std::map<ValueId, ValueId> inside;
    const auto bring_in = [&](ValueId value, const Node& user) {
      const Node& node = graph_[value];
      if (user.is<Elementwise>() && scalar_of(node)) {
        return kernel.graph.add({node.operation, {}, node.type});
      }
      if (!inside.contains(value)) {
        const std::string name = fmt::format("a{}", call.arguments.size());
        inside[value] = kernel.graph.add({Input{}, {}, node.type, name});
        kernel.weights.push_back(node.is<Constant>() && is_finite(value));
        call.arguments.push_back(value);
      }
      return inside[value];
    };
    for (const ValueId value : nodes) {
      const Node& node = graph_[value];
      std::vector<ValueId> operands;
      for (const ValueId operand : node.operands) operands.push_back(bring_in(operand, node));
      inside[value] = kernel.graph.add({node.operation, operands, node.type});
    }
    kernel.graph.add_output("result", inside[call.result]);
    const std::vector<ValueId>& users = users_[call.result];
    const bool is_slice = !users.empty() && graph_[users[0]].is<Concat>();
    kernel.enclosing = graph_[is_slice ? users[0] : call.result].shape();
    return call;
  }

  const Graph& graph_;
  size_t body_;
  std::vector<std::vector<ValueId>> users_;
  std::vector<bool> is_output_;
  std::vector<ValueId> stage_of_;
  std::map<ValueId, std::vector<ValueId>> members_;
  mutable std::map<ValueId, bool> is_finite_;
};

}  // namespace

std::vector<Region> cut_regions(const Graph& graph) {
  std::vector<Region> regions;
  size_t body = 0;
  for (const Graph* part : graphs_in(graph)) {
    std::ranges::move(Cutter(*part, body++).run(), std::back_inserter(regions));
  }
  return regions;
}

std::string digest_of(const Region& region) {
  Digest digest;
  for (const Alternative& alternative : region.alternatives) {
    digest.add(std::ssize(alternative));
    for (const Call& call : alternative) digest.add(digest_of(call.kernel));
  }
  return digest.hex();
}

DistinctRegions merge_duplicates(const std::vector<Region>& regions) {
  DistinctRegions distinct;
  std::map<std::string, size_t> kinds;
  for (size_t region = 0; region < regions.size(); ++region) {
    const auto [entry, is_new] = kinds.emplace(digest_of(regions[region]), kinds.size());
    if (is_new) distinct.examples.push_back(region);
    distinct.kinds.push_back(entry->second);
  }
  return distinct;
}

}  // namespace veritune
