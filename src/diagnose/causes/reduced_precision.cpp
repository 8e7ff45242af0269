#include <algorithm>
#include <cmath>

#include "diagnose/causes/causes.h"
#include "diagnose/causes/error_similarity.h"
#include "diagnose/causes/precisions.h"
#include "diagnose/oracle/rounding.h"
#include "reference/elementwise.h"
#include "support/os/this_process.h"
#include "support/text.h"

namespace veritune::diagnose {
namespace {

constexpr int least_controls = 4;
constexpr int most_controls = 20;

/// One precision, held against every departure.
struct Fit {
  Precision precision;
  std::map<size_t, ErrorSimilarity> departures = {};
  std::map<size_t, double> errors = {};  ///< of its run
  bool is_stored_so = false;             ///< the result's values are all of that precision

  size_t count(ErrorSimilarity::Grade least) const {
    return std::ranges::count_if(departures,
                                 [&](const auto& it) { return it.second.grade >= least; });
  }
  /// The departure that speaks best for it.
  size_t witness() const {
    return std::ranges::max_element(
               departures, {},
               [](const auto& it) { return std::pair(it.second.grade, it.second.cosine); })
        ->first;
  }
  const ErrorSimilarity& best() const { return departures.at(witness()); }
  auto rank() const {
    return std::tuple(best().grade, count(ErrorSimilarity::Grade::possible), is_stored_so,
                      best().cosine);
  }
};

/// The mantissa of the 16-bit float that holds every value of the departures, and not the right
/// ones.
std::optional<int> stored_bits(const Oracle& oracle, const Departures& departures) {
  constexpr int64_t beyond_chance = 8;
  for (const int bits : {7, 10}) {
    const auto count_longer = [&](const Tensor& tensor) {
      const Tensor wide = reference::cast(tensor, DType::float64);
      return std::ranges::count_if(wide.elements<double>(), [&](double x) {
        return std::isfinite(x) && with_mantissa(x, bits) != x;
      });
    };
    const auto is_short = [&](const auto& departure) {
      const Tolerance& tolerance = oracle.tolerance(departure.first);
      return mantissa_of(tolerance.dtype()) > bits && count_longer(departure.second) == 0 &&
             count_longer(tolerance.right()) >= beyond_chance;
    };
    if (std::ranges::all_of(departures, is_short)) return bits;
  }
  return std::nullopt;
}

/// Of the precision on `count` other grids.
std::vector<Run> runs_on(const Precision& precision, Oracle& oracle, int count,
                         double (*grid)(int)) {
  std::vector<Experiment> experiments;
  for (int i = 1; i <= count; ++i) {
    Precision other = precision;
    other.grid = grid(i);
    experiments.push_back(experiment_with(other, oracle));
  }
  std::vector<Run> runs;
  for (const std::optional<Run>& run : oracle.results_of(experiments)) {
    if (run) runs.push_back(*run);
  }
  return runs;
}

Run controls_for(const Precision& precision, Oracle& oracle, size_t output, int count) {
  Run controls;
  for (const Run& run :
       runs_on(precision, oracle, count, [](int i) { return std::exp2(-i / 21.0); })) {
    controls.push_back(run[output]);
  }
  return controls;
}

/// How well runs in the precision agree with each other, if they differ by float32's noise. Their
/// activations soon round apart, and weights that were trained in 16 bits give them nothing to
/// share.
double repeatability_of(const Precision& precision, Oracle& oracle, size_t output,
                        const Run& controls) {
  const std::vector<Run> twins =
      runs_on(precision, oracle, 4, [](int i) { return 1 + (i - 1) * 0x1p-18; });
  double sum = 0;
  double pairs = 0;
  for (size_t i = 0; i < twins.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      const ErrorSimilarity pair =
          similarity_of(oracle.tolerance(output), twins[i][output], twins[j][output], controls);
      sum += controls.empty() ? pair.cosine : pair.agreement;
      ++pairs;
    }
  }
  return pairs > 0 ? sum / pairs : 1;
}

/// Whether a result points as little towards the precision as its own runs may, by chance.
bool is_as_near_as_twins(const Precision& precision, Oracle& oracle, size_t output,
                         const Tensor& actual) {
  const Run controls = controls_for(precision, oracle, output, least_controls);
  const std::vector<Run> own = runs_on(precision, oracle, 1, [](int) { return 1.0; });
  const ErrorSimilarity found =
      similarity_of(oracle.tolerance(output), actual, own.at(0)[output], controls);
  const double usual = repeatability_of(precision, oracle, output, controls);
  return (usual - found.agreement) * std::sqrt(found.directions) < 4;
}

Fit fit_of(const Precision& precision, bool is_stored_so, const Run& run, Oracle& oracle,
           const Departures& departures) {
  Fit fit{.precision = precision, .is_stored_so = is_stored_so};
  for (const auto& [output, actual] : departures) {
    fit.departures[output] = similarity_of(oracle.tolerance(output), actual, run[output]);
    fit.errors[output] = oracle.tolerance(output).distance(run[output]).error;
  }
  if (is_stored_so) {
    // The cause is beyond doubt. Which tensors a runtime rounds, and so the direction, is its own.
    for (auto& [output, similarity] : fit.departures) {
      if (similarity.is_no_larger) similarity.grade = ErrorSimilarity::Grade::alike;
    }
    return fit;
  }
  const ErrorSimilarity best = fit.best();
  // Where a model funnels errors, chance can also hide the true precision until the controls have
  // taken the funnel away.
  const auto is_candidate = [&](const ErrorSimilarity& it) {
    return it.grade == ErrorSimilarity::Grade::alike ||
           (precision.is_commonest() && !oracle.is_cheap() && it.has_its_size() && it.cosine > 0.3);
  };
  if (!is_candidate(best) || best.cosine > 0.9999) return fit;
  if (precision.scope == Precision::Scope::subnormals) {
    // Nothing about it is left to chance, so it has to match.
    for (auto& [output, similarity] : fit.departures) {
      if (similarity.cosine < 0.95) similarity.grade = ErrorSimilarity::Grade::unlike;
    }
    return fit;
  }
  std::vector<size_t> candidates;
  for (const auto& [output, similarity] : fit.departures) {
    if (is_candidate(similarity)) candidates.push_back(output);
  }
  // Each control removes one of the directions into which the model funnels any error.
  for (int count = oracle.is_cheap() ? most_controls : least_controls; count <= most_controls;
       count += 8) {
    for (const size_t output : candidates) {
      fit.departures[output] =
          similarity_of(oracle.tolerance(output), departures.at(output), run[output],
                        controls_for(precision, oracle, output, count));
    }
    if (fit.best().grade != ErrorSimilarity::Grade::possible) break;
  }
  return fit;
}

/// The variants of one mantissa move a result about as much as each other, so the first rules
/// out the rest. float16 may also overflow.
bool is_worth_a_run(const Precision& precision, const std::vector<Fit>& fits) {
  const auto first =
      std::ranges::find(fits, precision.bits, [](const Fit& fit) { return fit.precision.bits; });
  if (first == fits.end() || precision.cause == "fp16") return true;
  const bool is_partial = precision.scope == Precision::Scope::convolutions ||
                          precision.scope == Precision::Scope::dense_convolutions ||
                          precision.scope == Precision::Scope::products;
  return std::ranges::any_of(first->departures, [&](const auto& it) {
    const double ratio = it.second.ratio;
    return is_partial ? ratio < 2 : ratio > 0.25 && ratio < 100;
  });
}

std::vector<Fit> fit_precisions(Oracle& oracle, const Departures& departures) {
  const auto is_stored_so = [stored = stored_bits(oracle, departures)](const Precision& it) {
    return it.scope == Precision::Scope::tensors && it.bits == stored;
  };
  std::vector<Precision> all = precisions_for(oracle);
  std::ranges::stable_partition(all, is_stored_so);
  const size_t at_once = oracle.is_cheap() ? all.size() : std::max(available_processors(), 2);
  const auto settles = [&](const Fit& fit) {
    return fit.best().grade == ErrorSimilarity::Grade::alike &&
           fit.count(ErrorSimilarity::Grade::possible) == departures.size();
  };
  std::vector<Fit> fits;
  for (auto next = all.begin(); next != all.end() && std::ranges::none_of(fits, settles);) {
    std::vector<Precision> batch;
    std::vector<Experiment> experiments;
    for (; next != all.end() && batch.size() < at_once; ++next) {
      if (!is_worth_a_run(*next, fits)) continue;
      batch.push_back(*next);
      experiments.push_back(experiment_with(*next, oracle));
    }
    const std::vector<std::optional<Run>> runs = oracle.results_of(experiments);
    for (size_t i = 0; i < runs.size(); ++i) {
      const std::optional<Run>& run = runs[i];
      if (run) fits.push_back(fit_of(batch[i], is_stored_so(batch[i]), *run, oracle, departures));
    }
  }
  return fits;
}

std::string advice_on(std::string_view cause) {
  if (cause == "tf32") {
    return "The runtime is not broken: NVIDIA GPUs since Ampere use TF32 by default. In PyTorch, "
           "set torch.backends.cudnn.allow_tf32 and "
           "torch.backends.cuda.matmul.allow_tf32 to False. In ONNX Runtime, give "
           "CUDAExecutionProvider the option use_tf32=0. NVIDIA_TF32_OVERRIDE=0 in the environment "
           "turns it off for cuBLAS and cuDNN everywhere.";
  }
  if (cause == "flushed-subnormals") {
    return "Turn flushing off (torch.set_flush_denormal(False); session.set_denormal_as_zero=0 in "
           "ONNX Runtime), or scale the model so that nothing that matters is below 1.2e-38.";
  }
  if (cause == "float32") return "Use a device or a setting that computes float64 as float64.";
  return "Ask the runtime for float32: leave torch.autocast, set INFERENCE_PRECISION_HINT to f32 "
         "in OpenVINO, or build without the FP16 and BF16 flags in TensorRT.";
}

std::string comparison_with(const Fit& fit, const Oracle& oracle) {
  const ErrorSimilarity& similarity = fit.best();
  const std::string name = quote(oracle.model().outputs()[fit.witness()].name);
  if (similarity.shares_non_finite) {
    return fmt::format("With {}, the reference has NaN or infinities in the same places of {}.",
                       fit.precision.description(), name);
  }
  return fmt::format(
      "With {}, the reference moves {} by {}; the cosine between the two errors is {:.2f}.",
      fit.precision.description(), name, distance_text(fit.errors.at(fit.witness())),
      similarity.cosine);
}

Judgement finding_of(const Fit& fit, const Oracle& oracle) {
  const Precision& precision = fit.precision;
  const std::map<std::string_view, std::string_view> summaries{
      {"tf32", "it was computed with a 10-bit mantissa, as in TF32"},
      {"fp16", "it was computed with a 10-bit mantissa, as in float16"},
      {"bf16", "it was computed with a 7-bit mantissa, as in bfloat16"},
      {"float32", "float64 was computed as float32"},
      {"flushed-subnormals", "subnormal numbers were flushed to zero"}};
  Judgement finding{
      .verdict = Verdict::reduced_precision,
      .cause = std::string(precision.cause),
      .mantissa_bits = precision.bits > 0 ? std::optional(precision.bits) : std::nullopt,
      .summary = std::string(summaries.at(precision.cause)),
      .evidence = {comparison_with(fit, oracle)},
      .next_step = advice_on(precision.cause)};
  if (fit.is_stored_so) {
    finding.evidence.push_back(
        fmt::format("None of its values has more than {} bits of mantissa.", precision.bits));
  }
  const auto is_gross = [](const auto& entry) { return entry.second > 0.02; };
  if (precision.cause != "fp16" || std::ranges::none_of(fit.errors, is_gross)) return finding;
  if (const auto overflow = first_overflow(oracle)) {
    finding.cause = "fp16-overflow";
    finding.tensor = overflow->first;
    finding.summary = fmt::format("float16 overflows, first in {}", quote(overflow->first));
    finding.evidence.push_back(fmt::format("{} reaches {:.4g}, and float16 ends at 65504.",
                                           quote(overflow->first), overflow->second));
    finding.next_step =
        fmt::format("Keep {} and what reads it in float32 or bfloat16, or scale it down.",
                    quote(overflow->first));
  }
  return finding;
}

/// For a result that no precision points towards.
std::optional<Explanation> by_size_alone(const std::vector<Fit>& fits, Oracle& oracle,
                                         const Departures& departures) {
  constexpr double least_repeatability = 0.6;
  for (const Fit& fit : fits) {
    const auto has_its_size = [](const auto& it) { return it.second.has_its_size(); };
    if (!fit.precision.is_commonest() || !std::ranges::all_of(fit.departures, has_its_size)) {
      continue;
    }
    const double cosine = repeatability_of(fit.precision, oracle, fit.witness(), {});
    if (cosine >= least_repeatability ||
        !is_as_near_as_twins(fit.precision, oracle, fit.witness(), departures.at(fit.witness()))) {
      continue;
    }
    Explanation explanation{
        {.verdict = Verdict::inconclusive,
         .cause = "no-direction",
         .summary = "its error has the size of a reduced precision, which has no direction here",
         .evidence = {comparison_with(fit, oracle),
                      fmt::format(
                          "Two runs in that precision agree only by a cosine of {:.2f}, so a "
                          "fault of the same size would look alike.",
                          cosine)},
         .next_step =
             "Add intermediate tensors to the result, so that each layer is judged alone."}};
    for (const auto& [output, similarity] : fit.departures) explanation.explained.insert(output);
    return explanation;
  }
  return std::nullopt;
}

}  // namespace

Explanation by_precision(Oracle& oracle, const Departures& departures) {
  const std::vector<Fit> fits = fit_precisions(oracle, departures);
  if (fits.empty()) return {};
  // A rarer precision has to fit clearly better than a commoner one.
  const Fit* best = &fits.front();
  for (const Fit& fit : fits) {
    auto bar = best->rank();
    std::get<3>(bar) += 0.01;
    if (fit.rank() > bar) best = &fit;
  }

  if (best->best().grade == ErrorSimilarity::Grade::unlike) {
    if (const std::optional<Explanation> open = by_size_alone(fits, oracle, departures)) {
      return *open;
    }
  }
  Explanation explanation;
  for (const auto& [output, similarity] : best->departures) {
    if (similarity.grade != ErrorSimilarity::Grade::unlike) explanation.explained.insert(output);
  }
  if (best->best().grade == ErrorSimilarity::Grade::alike) {
    explanation.finding = finding_of(*best, oracle);
  } else if (best->best().grade == ErrorSimilarity::Grade::possible) {
    explanation.finding = {
        .verdict = Verdict::inconclusive,
        .cause = "too-few-elements",
        .summary = "it is beyond the rounding noise, but the evidence is too thin to say why",
        .evidence = {fmt::format("With {}, the reference moves by {}, so the size fits a reduced "
                                 "precision. So few elements cannot tell that from a fault.",
                                 best->precision.description(),
                                 distance_text(best->errors.at(best->witness())))},
        .next_step = "Add a larger intermediate tensor to the result, or use a larger batch."};
  } else if (best->best().cosine >= 0.5) {
    explanation.finding.evidence = {
        "No narrower arithmetic explains it: none points its way and has its size, beyond what "
        "unrelated rounding errors do in this model."};
  } else if (best->best().ratio > 0 && best->best().ratio < 100) {
    explanation.finding.evidence = {"No narrower arithmetic explains it. The closest: " +
                                    comparison_with(*best, oracle).replace(0, 1, "w")};
  }
  return explanation;
}

}  // namespace veritune::diagnose
