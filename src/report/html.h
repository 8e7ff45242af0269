// Builds pages. Text becomes markup only by being escaped, so a name from a model stays text.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "support/os/output_file.h"

namespace veritune::report {

class Html {
 public:
  using Attributes = std::vector<std::pair<const char*, std::string>>;

  Html() = default;
  Html(const std::string& text);                       // NOLINT(google-explicit-constructor)
  Html(const char* text) : Html(std::string(text)) {}  // NOLINT(google-explicit-constructor)

  Html& operator+=(const Html& more);
  friend Html operator+(Html first, const Html& second) { return first += second; }

  friend Html element(const char* tag, const Attributes& attributes, const Html& content);
  friend std::string page(const std::string& title, const Html& body);

 private:
  std::string markup_;
};

Html element(const char* tag, const Html::Attributes& attributes, const Html& content = {});

inline Html tagged(const char* tag, const Html& content) {
  return element(tag, {}, content);
}

inline Html classed(const char* tag, const std::string& classes, const Html& content) {
  return element(tag, {{"class", classes}}, content);
}

/// A heading that starts with ">" has its column aligned to the right.
Html table(const std::vector<std::string>& headings, const std::vector<std::vector<Html>>& rows);

/// One file that loads nothing and runs nothing.
std::string page(const std::string& title, const Html& body);

/// Such a page, and not just any HTML, which someone may have written.
extern const FileKind page_file;

}  // namespace veritune::report
