#include "cli/io/table.h"

#include <algorithm>

namespace veritune::cli {

std::string table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      const bool to_right = rows.front()[column].starts_with('>');
      const std::string cell = row[column].substr(to_right && &row == &rows.front() ? 1 : 0);
      const std::string padding(widths[column] - cell.size(), ' ');
      text.append(to_right ? padding + cell : cell + padding).append("  ");
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

}  // namespace veritune::cli
