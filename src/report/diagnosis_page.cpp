#include <algorithm>
#include <cmath>

#include "report/chart.h"
#include "report/diagnosis.h"
#include "support/text.h"

namespace veritune::report {
namespace {

using diagnose::distance_text;
using diagnose::Judgement;
using diagnose::Reading;

std::string tone_of(diagnose::Verdict verdict) {
  if (verdict == diagnose::Verdict::correct) return "good";
  return verdict >= diagnose::Verdict::wrong ? "bad" : "warn";
}

Html badge_of(diagnose::Verdict verdict) {
  return classed("span", "verdict " + tone_of(verdict), std::string(name_of(verdict)));
}

/// Sets what stands between backticks as code.
Html with_code(const std::string& text) {
  const size_t open = text.find("`veritune ");
  const size_t close = open == std::string::npos ? open : text.find('`', open + 1);
  if (close == std::string::npos) return text;
  return Html(text.substr(0, open)) + tagged("code", text.substr(open + 1, close - open - 1)) +
         with_code(text.substr(close + 1));
}

Html error_chart(const std::vector<Reading>& readings, const std::string& order) {
  double low = 1e-7;
  double high = 1e-4;
  for (const Reading& it : readings) {
    if (it.noise > 0) low = std::min(low, std::max(it.noise, 1e-17));
    high = std::max({high, it.allowed, std::isinf(it.error) ? 10 : std::min(it.error, 1e6)});
  }
  Chart chart({order, -0.5, static_cast<double>(readings.size()) - 0.5, Axis::Scale::unmarked},
              {"relative L2 error", low / 2, 2 * high, Axis::Scale::logarithmic});
  std::vector<Point> allowed;
  std::vector<Point> noise;
  for (size_t i = 0; i < readings.size(); ++i) {
    for (const double side : {-0.5, 0.5}) {
      allowed.push_back({static_cast<double>(i) + side, readings[i].allowed});
      noise.push_back({static_cast<double>(i) + side, readings[i].noise});
    }
  }
  chart.area(allowed, noise, "mark");
  for (size_t i = 0; i < readings.size(); ++i) {
    const Reading& it = readings[i];
    chart.dot(
        {static_cast<double>(i), it.error},
        it.verdict == diagnose::Verdict::correct && readings.size() > 40 ? 3 : 5,
        tone_of(it.verdict),
        fmt::format("{}: {}, {}", quote(it.tensor), distance_text(it.error), name_of(it.verdict)));
  }
  return chart.figure(
      "The error of each tensor against the tolerance",
      "The tolerance reaches from the model's own rounding noise to the most that rounding "
      "explains. An exact tensor lies on the floor. Point at a dot for its name.");
}

Html table_of_departures(const std::vector<Reading>& readings) {
  constexpr size_t most_rows = 12;
  std::vector<std::vector<Html>> rows;
  size_t count = 0;
  for (const Reading& it : readings) {
    if (it.verdict == diagnose::Verdict::correct || ++count > most_rows) continue;
    rows.push_back({it.tensor, it.nodes.empty() ? "" : it.nodes.back(), badge_of(it.verdict),
                    distance_text(it.error), distance_text(it.allowed)});
  }
  if (rows.empty()) return {};
  return table({"tensor", "node", "verdict", ">error", ">allowed"}, rows) +
         (count > most_rows ? classed("p", "soft", fmt::format("and {} more", count - most_rows))
                            : Html());
}

Html section_of(const std::string& label, const Judgement& judgement) {
  Html evidence;
  for (const std::string& sentence : judgement.evidence) evidence += tagged("li", sentence);
  Html section =
      tagged("h2", Html(label + ": ") + badge_of(judgement.verdict)) + tagged("ul", evidence);
  if (!judgement.next_step.empty()) {
    section += classed("p", "next", tagged("b", "Next step. ") + with_code(judgement.next_step));
  }
  if (judgement.verdict == diagnose::Verdict::correct && judgement.layers.empty()) return section;
  const bool has_layers = !judgement.layers.empty();
  const std::vector<Reading>& readings = has_layers ? judgement.layers : judgement.outputs;
  if (!readings.empty()) {
    section +=
        tagged("h3", has_layers ? "Error by layer" : "Error by output") +
        error_chart(readings, has_layers ? "tensors, in the model's order"
                                         : "outputs; add intermediate tensors to see each layer") +
        table_of_departures(readings);
  }
  if (!judgement.maps.empty()) {
    section +=
        tagged("h3", "Where " + quote(judgement.mapped_tensor) + " is off") +
        classed("p", "soft", "Each cell shows the largest error over the axes that are not drawn.");
  }
  for (const diagnose::HeatMap& map : judgement.maps) section += heat_map_figure(map);
  return section;
}

}  // namespace

std::string page_of(const diagnose::Diagnosis& diagnosis, const std::string& model_name) {
  std::vector<std::vector<Html>> verdicts;
  Html sections;
  for (const auto& [label, judgement] : diagnosis.results) {
    verdicts.push_back(
        {classed("span", "label", label), badge_of(judgement.verdict), judgement.summary});
    sections += section_of(label, judgement);
  }
  const std::string title = "Diagnosis of " + model_name;
  return page(title,
              tagged("h1", title) + table({"result", "verdict", "why"}, verdicts) + sections);
}

}  // namespace veritune::report
