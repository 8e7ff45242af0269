// The folder that `reduce` leaves.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "diagnose/reduce/reduce.h"

namespace veritune::report {

/// Throws before the work if the folder cannot be written, or if that would replace one of the
/// files that are `read`, or anything but an earlier reduction.
void require_reduction_folder(const std::filesystem::path& folder,
                              const std::vector<std::filesystem::path>& read);

/// model.onnx, inputs.npz, expected.npz, report.md, and actual.npz if the runner gave a result.
void write_reduction(const std::filesystem::path& folder, const diagnose::Reduction& reduction);

/// Such as "2 nodes, 9 input elements and 10 weights".
std::string text_of(const diagnose::Size& size);

nlohmann::ordered_json json_of(const diagnose::Reduction& reduction);

}  // namespace veritune::report
