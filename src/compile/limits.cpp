#include "compile/limits.h"

#include <algorithm>

#include "compile/pipeline.h"
#include "compile/plan/assemble.h"
#include "compile/select.h"
#include "graph/lengths.h"
#include "support/text.h"
#include "tensor/storage.h"

namespace veritune {
namespace {

constexpr int64_t checked_runs = 3;
/// A smaller result rarely passes a limit, and costs little if that is found only in its turn.
constexpr int64_t least_doubtful_elements = int64_t{1} << 24;
/// Widening the narrowest weights makes them this much larger.
constexpr int64_t most_widening = 8;

void require_small_ports(std::string_view role, const Signature& ports) {
  double bytes = 0;
  for (const Port& port : ports) bytes += static_cast<double>(port.type.byte_count());
  if (bytes * checked_runs <= most_checked_bytes) return;
  const Port largest =
      std::ranges::max(ports, {}, [](const Port& port) { return port.type.byte_count(); });
  throw UnsupportedError(
      "the model's {} are too large to check: they take {:.2f} GB over {} runs, and the limit is "
      "{:.1f} GB; the largest is {} {}",
      role, bytes * checked_runs / 1e9, checked_runs, most_checked_bytes / 1e9, quote(largest.name),
      to_string(largest.type));
}

void require_small_constants(const Graph& model) {
  int64_t stored = 0;
  const Node* largest = nullptr;
  for (const Graph* graph : graphs_in(model)) {
    for (ValueId value = 0; value < graph->size(); ++value) {
      const Node& node = (*graph)[value];
      const int64_t bytes = node.type.byte_count();
      if (node.is<Constant>()) stored += bytes;
      if (graph->is_constant(value) && (largest == nullptr || bytes > largest->type.byte_count())) {
        largest = &node;
      }
    }
  }
  const int64_t limit = std::max<int64_t>(max_constant_bytes, most_widening * stored);
  if (largest == nullptr || largest->type.byte_count() <= limit) return;
  throw UnsupportedError("{}{}it computes a constant of {} bytes; the limit is {:.1f} GB",
                         largest->origin, largest->origin.empty() ? "" : ": ",
                         largest->type.byte_count(), static_cast<double>(limit) / 1e9);
}

bool has_large_results(const Graph* graph) {
  for (ValueId value = 0; value < graph->size(); ++value) {
    const bool is_large = element_count((*graph)[value].shape()) >= least_doubtful_elements;
    if (is_large && !graph->is_constant(value)) return true;
  }
  return false;
}

}  // namespace

void require_within_limits(const Graph& model, CompileContext& context) {
  if (model.is_open()) {
    if (context.options().reproducible && !context.options().has_state) {
      throw UnsupportedError("reproducible code needs fixed shapes");
    }
    return require_within_limits(specialized(model, example_lengths(model)), context);
  }
  require_small_ports("inputs", input_signature(model));
  require_small_ports("outputs", output_signature(model));
  require_small_constants(model);
  if (std::ranges::none_of(graphs_in(model), has_large_results)) return;
  // A large tensor does no harm inside a kernel, so it takes the passes to tell.
  CompileOptions unwatched = context.options();
  unwatched.after_pass = nullptr;
  for (const Region& region : regions_for(optimize(model, unwatched), context)) {
    for (const Call& call : region.alternatives[preferred_alternative(context, region)]) {
      require_checkable(call.kernel, most_effort_on(context.machine().accelerator.has_value()));
    }
  }
}

}  // namespace veritune
