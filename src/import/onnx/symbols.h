// The symbols of an import that keeps extents open.
//
// A run's *facts* are the extents of its inputs, and the small integers that decide further shapes.
// Each starts as a symbol of its own. When an operator asks what their ranges leave open, they are
// refined until the answer is that of the run at hand, for all the runs that they still describe.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace veritune {

using InputRanges = std::map<std::string, std::vector<Extent::Bounds>>;

/// What symbols, by their numbers, give way to.
using Substitution = std::map<size_t, Extent>;

/// How to keep extents open. The import of a model's next part gets what the one before has made of
/// it, so that both start with the very same nodes.
struct Opening {
  size_t fixed_facts = 0;  ///< that many come first that stay numbers
  InputRanges ranges = {};
  std::vector<Substitution> decisions = {};
  /// If given, it gets the facts that would have met each equation that the last node found unmet.
  std::shared_ptr<std::vector<Shape>> near_misses = {};
  /// Whether a tensor that grows may be empty at some of its lengths, so that the first run needs
  /// no variant of its own.
  bool allows_empty = false;
};

/// Without a range of its own, an extent is open up to this.
inline constexpr int64_t longest_by_default = int64_t{1} << 24;

Extent substituted(const Extent& extent, const Substitution& substitution);

namespace onnx {

class Symbols {
 public:
  /// Without an opening, all facts stay numbers.
  explicit Symbols(const Opening* opening);

  enum class Role : uint8_t { batch, extent, grown, value };
  struct Fact {
    int64_t value;
    Extent::Bounds range;
    Role role = Role::value;
    size_t tensor = 0;                ///< facts of one tensor share it
    std::optional<size_t> twin = {};  ///< an earlier fact that has the same name
  };
  void add(const Fact& fact);

  void begin_node();

  /// After this the question may be answered, or else takes fewer steps. The caller applies it to
  /// its own extents.
  Substitution refine(const Undecided& question);

  /// Gives each symbol the length that schedules are chosen for. It does not depend on the run.
  Substitution typical_lengths(const Graph& graph) const;

  const Extents& facts() const { return facts_; }
  const Opening& opening() const { return opening_; }
  /// Those of the sample.
  Shape lengths() const;

 private:
  Substitution decided(const std::function<Substitution()>& decide);
  void note_near_misses(const Extent& zero);
  Substitution narrowed(const Extent& condition) const;
  Substitution unified(Extent zero) const;

  bool is_open_;
  Opening opening_;
  size_t next_decision_ = 0;
  std::vector<Fact> given_;
  Extents facts_;
};

}  // namespace onnx
}  // namespace veritune
