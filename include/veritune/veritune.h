// Veritune for C++20. Link the CMake target veritune::veritune.
//
// What is named here is public. The other headers come along because these need them, and may
// change in any release. Everything is in the namespace veritune.
//
//   Read      Model::read(path), Model::parse(bytes)
//   Compile   Session(model, CompileOptions), at its first run or by Session::prepare(shapes)
//   Tune      tune(model.graph_for(shapes), TuneOptions, CompileOptions). A later Session finds the
//             result in the records, and Session::adopt takes it at once.
//   Run       Session::run(NamedTensors), Tensor. Runs from several threads overlap.
//             Session::seed(number) makes their random numbers repeatable.
//   State     State(session, StateOptions), whose runs pass outputs on to each other: State::run,
//             State::length, State::truncate, State::reset, State::tensors and State::save
//   Cancel    Within a CancellationScope(&flag), a call throws Cancelled once the flag is set.
//   Arrays    decode_npz(as_text(read_file(path).bytes())), write_npz(path, tensors)
//   Save      Session::save(path)
//   Load      Session(load_artifacts(path), CompileOptions)
//   Diagnose  diagnose::diagnose(model, inputs, suspects), diagnose::runner_for, report::text_of
//   Failures  Error and its subclasses are thrown. A WarningScope takes the warnings.
#pragma once

#include "diagnose/diagnose.h"
#include "import/import.h"
#include "report/diagnosis.h"
#include "session/session.h"
#include "session/state.h"
#include "support/cancellation.h"
#include "support/error.h"
#include "support/log.h"
#include "support/os/files.h"
#include "support/version.h"
#include "tensor/io/npz.h"
#include "tune/tune.h"

#ifdef VERITUNE_PREFIX
/// Tells the library where its agent and its code generators are installed. The CMake package
/// defines the macro.
extern "C" [[gnu::used]] inline const char* const veritune_prefix = VERITUNE_PREFIX;
#endif
