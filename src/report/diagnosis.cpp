#include "report/diagnosis.h"

#include <nlohmann/json.hpp>

#include "support/text.h"

namespace veritune::report {
namespace {

using Json = nlohmann::ordered_json;

/// Breaks at spaces, under a hanging indent.
std::string wrapped(const std::string& lead, std::string_view text) {
  constexpr size_t width = 100;
  std::string lines = lead;
  for (size_t column = lead.size(); !text.empty();) {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    if (column > lead.size()) {
      const bool fits = column + 1 + word.size() <= width;
      lines += fits ? " " : "\n" + std::string(lead.size(), ' ');
      column = fits ? column + 1 : lead.size();
    }
    lines += word;
    column += word.size();
  }
  return lines + "\n";
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json json_of(const std::vector<diagnose::Reading>& readings) {
  Json list = Json::array();
  for (const diagnose::Reading& it : readings) {
    const std::string& pattern = it.pattern.description;
    list.push_back({{"tensor", it.tensor},
                    {"node", it.nodes.empty() ? Json() : Json(it.nodes.back())},
                    {"verdict", name_of(it.verdict)},
                    {"error", it.error},
                    {"noise", it.noise},
                    {"allowed", it.allowed},
                    {"pattern", pattern.empty() ? Json() : Json(pattern)}});
  }
  return list;
}

}  // namespace

std::string text_of(const diagnose::Diagnosis& diagnosis) {
  return join(diagnosis.results, "\n", [](const auto& result) {
    const auto& [label, judgement] = result;
    const std::string quoted = quote(label);
    std::string text = fmt::format("{}: {}\n", quoted.size() == label.size() + 2 ? label : quoted,
                                   name_of(judgement.verdict));
    text += wrapped("  why:  ", judgement.summary + ".");
    if (judgement.faulty_nodes.size() > 1) {
      text += wrapped("  in:   ", join(judgement.faulty_nodes));
    }
    for (const std::string& sentence : judgement.evidence) text += wrapped("  - ", sentence);
    return text + (judgement.next_step.empty() ? "" : wrapped("  next: ", judgement.next_step));
  });
}

Json json_of(const diagnose::Judgement& judgement) {
  return {{"verdict", name_of(judgement.verdict)},
          {"mantissa_bits", or_null(judgement.mantissa_bits)},
          {"tensor", or_null(judgement.tensor)},
          {"cause", judgement.cause.empty() ? Json() : Json(judgement.cause)},
          {"summary", judgement.summary},
          {"evidence", judgement.evidence},
          {"next_step", judgement.next_step.empty() ? Json() : Json(judgement.next_step)},
          {"faulty_nodes", judgement.faulty_nodes},
          {"outputs", json_of(judgement.outputs)},
          {"layers", json_of(judgement.layers)}};
}

Json json_of(const diagnose::Diagnosis& diagnosis) {
  Json results = Json::object();
  for (const auto& [label, judgement] : diagnosis.results) results[label] = json_of(judgement);
  return {{"results", results}};
}

}  // namespace veritune::report
