#pragma once

#include <string>
#include <vector>

namespace veritune::cli {

/// Aligned columns under their headings. A heading that starts with ">" is aligned to the right.
std::string table(const std::vector<std::vector<std::string>>& rows);

}  // namespace veritune::cli
