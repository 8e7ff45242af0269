#include "session/plan_cache.h"

#include <algorithm>

#include "compile/context/record_keys.h"
#include "compile/select.h"
#include "graph/text/text.h"
#include "records/store.h"
#include "support/hash.h"
#include "support/os/files.h"
#include "support/os/parallel.h"
#include "support/version.h"

namespace veritune {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_plans = 512;
constexpr uintmax_t most_bytes = uintmax_t{256} << 20;

fs::path file_for(const Graph& model, CompileContext& context) {
  const RecordScope scope = scope_of(context.machine());
  Digest digest;
  digest.add(digest_of(model)).add(scope.device).add(scope.threads).add(scope.compiler);
  digest.add(int64_t{Artifact::format_version}).add(int64_t{contract_version});
  digest.add(context.records().revision());
  digest.add(fmt::format("{} {}", context.options().winograd, context.options().reproducible));
  return folder_beside(context.options().db, "plans") / (digest.hex() + ".plan");
}

std::shared_ptr<format::PlanT> read_plan(const fs::path& file) {
  std::error_code error;
  if (!fs::is_regular_file(file, error)) return nullptr;
  fs::last_write_time(file, fs::file_time_type::clock::now(), error);
  const Pages content = read_file(file);
  const auto plan = unsealed(content.bytes());
  return plan ? format::decode<format::PlanT>(*plan) : nullptr;
}

Graph with_preferred_rewrites(const Graph& optimized, CompileContext& context) {
  const auto is_rewritten = [](const Alternative& calls) { return calls[0].rewrite != nullptr; };
  std::vector<Region> regions = regions_for(optimized, context);
  std::erase_if(regions, [&](const Region& it) {
    return std::ranges::none_of(it.alternatives, is_rewritten);
  });
  std::vector<Call> calls(regions.size());
  parallel_for(calls.size(), [&](size_t i) {
    calls[i] = regions[i].alternatives[preferred_alternative(context, regions[i])][0];
  });
  return splice_rewrites(optimized, calls);
}

/// Null if the passes have not made the very constants that the plan was checked with.
std::shared_ptr<const Artifact> restore(const format::PlanT& plan, const Graph& model,
                                        CompileContext& context) {
  const Graph optimized = with_preferred_rewrites(optimize(model, context.options()), context);
  Constants constants;
  for (const Graph* graph : graphs_in(optimized)) {
    for (const Node& node : graph->nodes()) {
      if (const auto* constant = node.as<Constant>()) {
        constants.emplace(digest_of(constant->value), *constant);
      }
    }
  }
  const auto is_known = [&](const auto& weight) { return constants.contains(weight->digest); };
  if (!std::ranges::all_of(plan.weights, is_known)) return nullptr;
  return std::make_shared<const Artifact>(*plan.model,
                                          context.weights().blocks_for(plan.weights, constants));
}

void trim_folder(const fs::path& folder) {
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::path>> files;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code gone;
    if (entry->path().extension() == ".plan") {
      files.emplace_back(entry->last_write_time(gone), *entry);
    }
  }
  std::ranges::sort(files, std::greater());
  uintmax_t total = 0;
  for (size_t rank = 0; rank < files.size(); ++rank) {
    const uintmax_t size = fs::file_size(files[rank].second, error);
    total += error ? 0 : size;
    if (rank >= most_plans || total > most_bytes) fs::remove(files[rank].second, error);
  }
}

void write_plan(const fs::path& file, const Artifact& artifact, const WeightPool& pool) {
  format::PlanT plan;
  plan.model = std::make_shared<format::ModelT>(artifact.model());
  plan.weights = pool.list_of(artifact.weights());
  create_folder(file.parent_path());
  replace_file(file, as_bytes(sealed(format::bytes_of(format::encode(plan)))));
  trim_folder(file.parent_path());
}

/// A cache that cannot be read or written costs time, and nothing else.
template <class Work>
void if_possible(Work work) {
  try {
    work();
  } catch (const InputError&) {
    return;
  }
}

}  // namespace

Compiled compile_cached(const Graph& model, CompileContext& context) {
  const CompileOptions& options = context.options();
  if (options.recheck || options.after_pass || options.after_lowering) {
    return compile(model, context);
  }
  const fs::path file = file_for(model, context);
  std::shared_ptr<format::PlanT> plan;
  if_possible([&] { plan = read_plan(file); });
  if (const auto artifact = plan ? restore(*plan, model, context) : nullptr) {
    // A driver compiles its source anew, so it has to give the stored answer again.
    if (!context.machine().accelerator) return {artifact, {.detail = "as it was checked before"}};
    const ModelVerdict verdict = context.check_model(artifact);
    if (verdict.status == ModelVerdict::Status::passed) return {artifact, verdict};
  }
  Compiled compiled = compile(model, context);
  // Anything less than a clean pass has warnings that the next user should hear too.
  if (compiled.artifact->model().fallbacks.empty() &&
      compiled.verdict.status == ModelVerdict::Status::passed) {
    if_possible([&] { write_plan(file, *compiled.artifact, context.weights()); });
  }
  return compiled;
}

}  // namespace veritune
