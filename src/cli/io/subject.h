// The file that a command works on, with the shapes and inputs that the command line gives it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "cli/io/arguments.h"
#include "session/session.h"

namespace veritune::cli {

bool names_artifact(const Arguments& arguments);

struct ModelSubject {
  Model model;
  std::optional<NamedTensors> inputs;
  /// One for each repetition of --shape. The inputs fix what --shape does not.
  std::vector<InputShapes> variants;
  /// In their place, if any extent is to stay open.
  std::vector<InputRanges> ranges = {};

  /// A graph for each variant. Where shapes depend on values, those are the inputs'.
  std::vector<Graph> graphs() const;

  /// With every variant compiled, and whatever else a run on the inputs needs.
  std::unique_ptr<Session> compiled(const CompileOptions& options) const;
};

ModelSubject read_subject(const Arguments& arguments);

/// Those that --shape picks, or all.
Artifacts read_artifacts(const Arguments& arguments);

struct Runnable {
  std::unique_ptr<Session> session;
  std::optional<NamedTensors> inputs;
};

/// An artifact is loaded, and a model is compiled when it first runs.
Runnable open_runnable(const Arguments& arguments);

}  // namespace veritune::cli
