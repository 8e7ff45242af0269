#include "diagnosis.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <list>
#include <nlohmann/json.hpp>

#include "arrays.h"
#include "report/bug_report.h"
#include "report/diagnosis.h"
#include "support/os/files.h"

namespace veritune::python {
namespace {

namespace nb = nanobind;

/// How runners are run: Veritune's own options, and a command's time limit.
using Running = std::tuple<CompileOptions, double>;

std::string dumped(const nlohmann::ordered_json& json) {
  return json.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

/// The function gives arrays, or else whether it timed out and what went wrong.
diagnose::Outcome call_runner(Work& work, nb::handle function, const Model& model,
                              const NamedTensors& inputs) {
  return diagnose::with_model_file(model, [&](const std::filesystem::path& file) {
    const NamedTensors own = copies_of(inputs);  // it may write to them
    std::vector<std::string> names;
    for (const Declaration& output : model.outputs()) names.push_back(output.name);
    diagnose::Outcome outcome;
    work.call_python([&] {
      const nb::object given = function(file, arrays_of(own), names);
      if (nb::isinstance<nb::dict>(given)) {
        outcome = copies_of(borrow(nb::cast<Arrays>(given)));
      } else {
        const auto [timed_out, detail, words] =
            nb::cast<std::tuple<bool, std::string, std::string>>(given);
        outcome = diagnose::Failure{
            timed_out ? diagnose::Verdict::timeout : diagnose::Verdict::crash, detail, words};
      }
    });
    return outcome;
  });
}

/// From a name or a command; or from a function, its description, and whether it takes a model.
diagnose::Runner runner_from(nb::handle source, const Running& running, Work& work) {
  if (nb::isinstance<nb::str>(source)) {
    const auto& [options, time_limit] = running;
    diagnose::Runner runner =
        diagnose::runner_for(nb::cast<std::string>(source), {options, time_limit});
    runner.run = [&work, run = runner.run](const Model& model, const NamedTensors& inputs) {
      // The program's own signal handlers must not wait for hundreds of runs.
      work.call_python([] {
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
      });
      return run(model, inputs);
    };
    return runner;
  }
  const auto [function, description, takes_model] =
      nb::cast<std::tuple<nb::handle, std::string, bool>>(source);
  return {[&work, own = function](const Model& model, const NamedTensors& inputs) {
            return call_runner(work, own, model, inputs);
          },
          description, takes_model};
}

nb::tuple diagnose_results(const Model& model, const Arrays& arrays, const nb::dict& sources,
                           const Running& running, const std::string& name) {
  Work work;
  std::list<Arrays> held;
  std::vector<diagnose::Suspect> suspects;
  for (const auto& [label, source] : sources) {
    diagnose::Suspect& suspect =
        suspects.emplace_back(diagnose::Suspect{nb::cast<std::string>(label), {}});
    if (nb::isinstance<nb::dict>(source)) {
      suspect.source = borrow(held.emplace_back(nb::cast<Arrays>(source)));
    } else {
      suspect.source = runner_from(source, running, work);
    }
  }
  const NamedTensors inputs = borrow(arrays);
  const diagnose::Diagnosis diagnosis =
      work.run([&] { return diagnose::diagnose(model, inputs, suspects); });
  return nb::make_tuple(dumped(report::json_of(diagnosis)), to_python(report::text_of(diagnosis)),
                        to_python(report::page_of(diagnosis, name)));
}

std::string reduce_model(const Model& model, const Arrays& arrays, const nb::object& runner,
                         const Running& running, const std::filesystem::path& folder,
                         std::optional<int64_t> calls) {
  Work work;
  diagnose::ReduceOptions options;
  if (!runner.is_none()) options.runner = runner_from(runner, running, work);
  if (calls) options.most_calls = *calls;
  report::require_reduction_folder(folder, model.files());
  const NamedTensors inputs = borrow(arrays);
  return work.run([&] {
    return dumped(
        report::json_of(diagnose::reduce(model, inputs, options, [&](const auto& reduction) {
          report::write_reduction(folder, reduction);
        })));
  });
}

/// The outputs, or else what went wrong.
nb::object run_model(const Model& model, const Arrays& arrays, const nb::str& name,
                     const Running& running) {
  Work work;
  const diagnose::Runner runner = runner_from(name, running, work);
  const NamedTensors inputs = borrow(arrays);
  const diagnose::Outcome outcome = work.run([&] { return runner(model, inputs); });
  if (const auto* result = std::get_if<NamedTensors>(&outcome)) return arrays_of(*result);
  const auto& failure = std::get<diagnose::Failure>(outcome);
  return nb::make_tuple(name_of(failure.verdict), to_python(failure.detail),
                        to_python(failure.last_words));
}

}  // namespace

std::string json_text_of(const diagnose::Judgement& judgement) {
  return dumped(report::json_of(judgement));
}

void bind_diagnosis(nb::module_& core) {
  core.def("diagnose", diagnose_results);
  core.def("run_by", run_model);
  core.def("reduce", reduce_model, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
           nb::arg().none());
}

}  // namespace veritune::python
