// Einsum multiplies its operands from left to right, a contraction for each.
#include <algorithm>
#include <map>

#include "import/onnx/operators.h"

namespace veritune::onnx {
namespace {

/// A label for each axis. The axes of an ellipsis are numbered from its end, below any letter.
using Labels = std::string;

struct EinsumFactor {
  Value value;
  Labels labels;
};

bool has(const Labels& labels, char label) {
  return labels.find(label) != Labels::npos;
}

bool is_letter(char label) {
  return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z');
}

Labels parse_term(std::string term, size_t ellipsis_rank) {
  const size_t dots = term.find("...");
  Labels labels = dots == std::string::npos ? term : term.erase(dots, 3);
  if (!std::ranges::all_of(labels, is_letter)) {
    throw InputError("the term {} has more than letters and one ellipsis", quote(term));
  }
  for (size_t i = 1; dots != std::string::npos && i <= ellipsis_rank; ++i) {
    labels.insert(dots, 1, static_cast<char>(i));
  }
  return labels;
}

std::vector<EinsumFactor> parse_factors(const std::string& terms,
                                        const std::vector<Value>& operands) {
  if (std::ranges::count(terms, ',') + 1 != std::ssize(operands)) {
    throw InputError("{} does not have a term for each of {} operands", quote(terms),
                     operands.size());
  }
  std::vector<EinsumFactor> factors;
  size_t start = 0;
  for (const Value operand : operands) {
    const std::string term = terms.substr(start, terms.find(',', start) - start);
    start += term.size() + 1;
    const size_t letters = std::min(parse_term(term, 0).size(), operand.rank());
    factors.push_back({operand, parse_term(term, operand.rank() - letters)});
    if (factors.back().labels.size() != operand.rank()) {
      throw InputError("the term {} does not suit {} of shape {}", quote(term), label_of(operand),
                       to_string(operand.shape()));
    }
  }
  return factors;
}

/// An extent of 1 broadcasts between factors.
std::map<char, Extent> extents_of(const std::vector<EinsumFactor>& factors) {
  std::map<char, Extent> extents;
  for (const auto& [value, labels] : factors) {
    const Extents shape = value.shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Extent& known = extents.emplace(labels[axis], 1).first->second;
      if (known.is(1)) known = shape[axis];
      if ((!shape[axis].is(1) && shape[axis] != known) ||
          shape[axis] != shape[labels.find(labels[axis])]) {
        throw InputError("axis {} of {} of shape {} differs from another with its label", axis,
                         label_of(value), to_string(shape));
      }
    }
  }
  return extents;
}

/// The product of one factor or two, summed over all labels but the `kept`.
EinsumFactor sum_product(const std::vector<EinsumFactor>& factors, const Labels& kept) {
  const std::map<char, Extent> extents = extents_of(factors);
  Labels axes = kept;
  Extents shape;
  Extents summed;
  for (const char label : kept) shape.push_back(extents.at(label));
  for (const auto& [label, extent] : extents) {
    if (has(kept, label)) continue;
    axes += label;
    summed.push_back(extent);
  }
  const auto access = [&](const EinsumFactor& factor) {
    Access indices;
    for (const Extent& extent : factor.value.shape()) {
      const char label = factor.labels[indices.size()];
      indices.push_back(extent.is(1) ? 0 : Affine::variable(axes.find(label)));
    }
    return indices;
  };
  const EinsumFactor& a = factors.front();
  const EinsumFactor& b = factors.back();
  if (factors.size() == 2) {
    return {contract({summed, access(a), access(b)}, a.value, b.value, shape), kept};
  }
  if (a.labels == kept) return a;
  if (summed.empty()) return {view(a.value, shape, access(a)), kept};
  return {reduce({ScalarOp::add, summed, access(a)}, a.value, shape), kept};
}

/// Those of the labels that are wanted, once each.
Labels among(const Labels& labels, const Labels& wanted) {
  Labels kept;
  for (const char label : labels) {
    if (has(wanted, label) && !has(kept, label)) kept += label;
  }
  return kept;
}

Labels output_labels(const std::optional<std::string>& term,
                     const std::vector<EinsumFactor>& factors) {
  std::map<char, size_t> uses;
  for (const EinsumFactor& factor : factors) {
    for (const char label : factor.labels) ++uses[label];
  }
  std::string implicit = "...";
  Labels all;
  size_t ellipsis_rank = 0;
  for (const auto& [label, count] : uses) {
    all += label;
    if (!is_letter(label)) ++ellipsis_rank;
    if (is_letter(label) && count == 1) implicit += label;
  }
  Labels labels = parse_term(term.value_or(implicit), ellipsis_rank);
  if (among(labels, all) != labels) {
    throw InputError("the output {} repeats a label, or has one that no operand has",
                     quote(term.value_or("")));
  }
  return labels;
}

Value einsum(OnnxNode& node) {
  auto equation = node.required<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<EinsumFactor> factors =
      parse_factors(equation.substr(0, arrow), node.all_inputs());
  const Labels output = output_labels(
      arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)),
      factors);

  // What is still needed once factor i is multiplied in.
  std::vector<Labels> needed(factors.size(), output);
  for (size_t i = factors.size() - 1; i > 0; --i) {
    const Labels both = needed[i] + factors[i].labels;
    needed[i - 1] = among(both, both);
  }
  EinsumFactor product =
      sum_product({factors[0]}, factors.size() == 1 ? output : among(factors[0].labels, needed[0]));
  for (size_t i = 1; i < factors.size(); ++i) {
    const EinsumFactor next =
        sum_product({factors[i]}, among(factors[i].labels, needed[i] + product.labels));
    product = sum_product({product, next}, i + 1 == factors.size()
                                               ? output
                                               : among(product.labels + next.labels, needed[i]));
  }
  return product.value;
}

}  // namespace

OperatorTable einsum_operators() {
  return {{"Einsum",
           {in_float32(einsum),
            "Operands are multiplied from left to right. Extents of 1 and shorter ellipses "
            "broadcast, as in NumPy."}}};
}

}  // namespace veritune::onnx
