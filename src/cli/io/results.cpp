#include "cli/io/results.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/os/files.h"
#include "support/text.h"

namespace veritune::cli {
namespace {

constexpr int64_t previewed_elements = 6;
constexpr int64_t default_top = 5;

using Labels = std::vector<std::string>;

bool is_utf8_text(const std::string& text) {
  try {
    std::ignore = Json(text).dump();
  } catch (const Json::type_error&) {
    return false;
  }
  return text.find('\0') == std::string::npos;
}

/// Empty if --labels was not given.
Labels read_labels(const Arguments& arguments) {
  if (arguments.labels.empty()) return {};
  const Pages content = read_file(arguments.labels);
  try {
    return parse_labels(as_text(content.bytes()));
  } catch (const InputError& error) {
    throw InputError("cannot use the labels in {}: {}", quote(arguments.labels), error.what());
  }
}

std::string to_text(const Scalar& element) {
  return is_float(element.dtype) ? fmt::format("{:.6g}", element.as<double>()) : to_string(element);
}

Json to_json(const Scalar& element) {
  if (is_float(element.dtype)) return element.as<double>();
  return element.dtype == DType::uint64 ? Json(element.as<uint64_t>())
                                        : Json(element.as<int64_t>());
}

/// NaN counts as the largest, as it does for ArgMax, so that it is never hidden.
bool exceeds(const Scalar& one, const Scalar& other) {
  if (one.dtype == DType::uint64) return one.bits > other.bits;
  if (!is_float(one.dtype)) return one.as<int64_t>() > other.as<int64_t>();
  return !std::isnan(other.as<double>()) && !(one.as<double>() <= other.as<double>());
}

/// The positions of the `wanted` largest of `count` elements from `start`, with ties in order.
std::vector<int64_t> largest(const Tensor& tensor, int64_t start, int64_t count, int64_t wanted) {
  std::vector<int64_t> best(std::min(wanted, count));
  std::iota(best.begin(), best.end(), start);
  const auto precedes = [&](int64_t one, int64_t other) {
    return one < other ? !exceeds(tensor.element(other), tensor.element(one))
                       : exceeds(tensor.element(one), tensor.element(other));
  };
  // The heap's top is the worst that is kept.
  std::ranges::make_heap(best, precedes);
  for (int64_t position = start + std::ssize(best); position < start + count; ++position) {
    if (!precedes(position, best.front())) continue;
    std::ranges::pop_heap(best, precedes);
    best.back() = position;
    std::ranges::push_heap(best, precedes);
  }
  std::ranges::sort_heap(best, precedes);
  return best;
}

std::string preview(const Tensor& tensor) {
  if (tensor.size() == 0) return "empty";
  std::vector<Scalar> first;
  while (std::ssize(first) < std::min(previewed_elements, tensor.size())) {
    first.push_back(tensor.element(std::ssize(first)));
  }
  std::string start = join(first, " ", to_text);
  if (tensor.size() <= previewed_elements) return start;
  const int64_t position = largest(tensor, 0, tensor.size(), 1)[0];
  return fmt::format("{} ... (largest {} at {})", start, to_text(tensor.element(position)),
                     position);
}

/// The extent of the last axis, or 0 if it holds no scores. A pooled map such as [1, 1000, 1, 1]
/// has them before its ones.
int64_t class_count(const Tensor& tensor) {
  Shape shape = tensor.shape();
  if (shape.size() == 4 && shape[2] == 1 && shape[3] == 1) shape.resize(2);
  return shape.empty() || tensor.dtype() == DType::boolean ? 0 : shape.back();
}

void add_top(const Tensor& scores, int64_t wanted, const Labels& labels, Json& rows,
             std::string& text) {
  const int64_t classes = class_count(scores);
  rows = Json::array();
  for (int64_t start = 0; start < scores.size(); start += classes) {
    if (scores.size() > classes) text += fmt::format("row {}\n", start / classes);
    Json row = Json::array();
    for (const int64_t position : largest(scores, start, classes, wanted)) {
      const int64_t index = position - start;
      const Scalar score = scores.element(position);
      row.push_back({{"index", index}, {"score", to_json(score)}});
      text += fmt::format("{:>8}  {:>12}", index, to_text(score));
      if (!labels.empty()) {
        row.back()["label"] = labels[index];
        text += "  " + labels[index];
      }
      text += '\n';
    }
    rows.push_back(std::move(row));
  }
}

}  // namespace

Labels parse_labels(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  Labels labels;
  while (!text.empty()) {
    std::string& label = labels.emplace_back(text.substr(0, text.find_first_of("\r\n")));
    text.remove_prefix(label.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
    if (!is_utf8_text(label)) {
      throw InputError("line {} is not UTF-8 text; save the file as UTF-8", labels.size());
    }
    label.erase(label.find_last_not_of(" \t") + 1).erase(0, label.find_first_not_of(" \t"));
  }
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  if (labels.empty()) throw InputError("there are none");
  return labels;
}

void require_labels(const Arguments& arguments) {
  read_labels(arguments);
}

void add_results(const Arguments& arguments,
                 const std::vector<std::pair<std::string, Tensor>>& outputs, Report& report) {
  const Labels labels = read_labels(arguments);
  const bool wants_top = arguments.top || !labels.empty();
  bool has_top = false;
  Json& described = report.json["outputs"] = Json::object();
  for (const auto& [name, tensor] : outputs) {
    described[name] = {{"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}};
    report.text +=
        fmt::format("{} {}: {}\n", quote(name), to_string(tensor.type()), preview(tensor));
    const int64_t classes = class_count(tensor);
    if (wants_top && classes > 0 && (labels.empty() || classes == std::ssize(labels))) {
      add_top(tensor, arguments.top.value_or(default_top), labels, described[name]["top"],
              report.text);
      has_top = true;
    }
  }
  if (!wants_top || has_top) return;
  const std::string types = join(outputs, ", ", [](const auto& output) {
    return quote(output.first) + " " + to_string(output.second.type());
  });
  if (labels.empty()) {
    throw InputError("--top needs an output with scores, and the model gives {}", types);
  }
  throw InputError("{} has {} labels, one a line, but no output has that many classes: {}",
                   quote(arguments.labels), labels.size(), types);
}

}  // namespace veritune::cli
