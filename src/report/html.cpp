#include "report/html.h"

#include <fmt/format.h>

#include "support/version.h"

namespace veritune::report {
namespace {

constexpr std::string_view style = R"css(
:root { color-scheme: light dark; --ink: #1c2330; --soft: #5b6575; --line: #d9dee6; --paper: #fff;
  --panel: #f4f6f9; --good: #19733f; --warn: #9a5b00; --bad: #c02632; --mark: #2563c9; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ee; --soft: #9aa5b5; --line: #38414f;
  --paper: #14181f; --panel: #1d232d; --good: #4cc27e; --warn: #e8a93f; --bad: #ff7078; --mark: #6ea5ff; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 900px; margin: 0 auto; padding: 24px; overflow-wrap: anywhere; }
h1 { font-size: 24px; margin: 0 0 12px; }
h2 { font-size: 19px; margin: 32px 0 8px; padding-top: 16px; border-top: 1px solid var(--line); }
h3 { font-size: 15px; margin: 20px 0 4px; }
table { border-collapse: collapse; width: 100%; font-size: 14px; }
th, td { text-align: left; vertical-align: top; padding: 5px 12px 5px 0; border-bottom: 1px solid var(--line); }
th, figcaption, footer, .soft { color: var(--soft); font-size: 13px; font-weight: normal; }
th { white-space: nowrap; }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
.verdict { font-weight: 600; white-space: nowrap; }
.label { font-weight: 600; display: inline-block; min-width: 7em; }
.good { color: var(--good); } .warn { color: var(--warn); } .bad { color: var(--bad); } .mark { color: var(--mark); }
.next { background: var(--panel); border-radius: 6px; padding: 10px 14px; }
figure { margin: 8px 0; } footer { margin-top: 32px; }
svg { width: 100%; height: auto; display: block; }
svg text { fill: var(--soft); font-size: 12px; }
.grid { stroke: var(--line); } .ground { fill: var(--panel); }
.line { fill: none; stroke: currentColor; stroke-width: 2; } .dashed { stroke-dasharray: 6 4; }
.area { fill: currentColor; opacity: 0.16; } .dot { fill: currentColor; opacity: 0.8; }
.cells { shape-rendering: crispEdges; }
)css";

/// How the pages of every release start.
constexpr std::string_view opening =
    "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n";

}  // namespace

constexpr FileKind page_file{"a report of Veritune's", [](const InputFile& file) {
                               return file.head().starts_with(opening);
                             }};

Html::Html(const std::string& text) {
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    if (std::string_view("&<>\"'").find(character) != std::string_view::npos) {
      markup_ += fmt::format("&#{};", code);
    } else if (code < 0x20 && character != '\n') {
      markup_ += fmt::format("\\x{:02x}", code);
    } else {
      markup_ += character;
    }
  }
}

Html& Html::operator+=(const Html& more) {
  markup_ += more.markup_;
  return *this;
}

Html element(const char* tag, const Html::Attributes& attributes, const Html& content) {
  Html whole;
  whole.markup_ = fmt::format("<{}", tag);
  for (const auto& [name, value] : attributes) {
    whole.markup_ += fmt::format(" {}=\"{}\"", name, Html(value).markup_);
  }
  whole.markup_ += fmt::format(">{}</{}>", content.markup_, tag);
  return whole;
}

Html table(const std::vector<std::string>& headings, const std::vector<std::vector<Html>>& rows) {
  const auto cell = [&](const char* tag, size_t column, const Html& content) {
    return headings.at(column).starts_with('>') ? classed(tag, "number", content)
                                                : tagged(tag, content);
  };
  Html head;
  for (size_t column = 0; column < headings.size(); ++column) {
    head += cell("th", column, headings[column].substr(headings[column].starts_with('>') ? 1 : 0));
  }
  Html body = tagged("tr", head);
  for (const std::vector<Html>& row : rows) {
    Html cells;
    for (size_t column = 0; column < row.size(); ++column) cells += cell("td", column, row[column]);
    body += tagged("tr", cells) + "\n";
  }
  return tagged("table", body);
}

std::string page(const std::string& title, const Html& body) {
  return fmt::format(
      "{}<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<title>{}</title>\n<style>{}</style></head>\n<body>{}\n<footer>Veritune "
      "{}</footer></body></html>\n",
      opening, Html(title).markup_, style, body.markup_, version);
}

}  // namespace veritune::report
