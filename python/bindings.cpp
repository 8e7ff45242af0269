// The extension behind the Python package. Conversions and documentation live in the package.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "compile/context/devices.h"
#include "device/device_lock.h"
#include "diagnose/runner/result_file.h"
#include "diagnosis.h"
#include "gil.h"
#include "import/import.h"
#include "model_editor.h"
#include "plain_arrays.h"
#include "probing.h"
#include "records/store.h"
#include "reference/reference.h"
#include "report/html.h"
#include "report/tuning_page.h"
#include "session/session.h"
#include "state.h"
#include "support/os/files.h"
#include "support/text.h"
#include "support/version.h"
#include "tune/tune.h"

namespace veritune {
namespace {

namespace nb = nanobind;
using Path = std::filesystem::path;
using python::Arrays;
using python::arrays_of;
using python::borrow;
using python::to_python;
using python::Work;

template <class Kind>
void translate(const char* name) {
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_name) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Kind& error) {
          const nb::object type =
              nb::module_::import_("veritune._errors").attr(static_cast<const char*>(python_name));
          PyErr_SetObject(type.ptr(), to_python(error.what()).ptr());
        }
      },
      const_cast<char*>(name));
}

nb::object to_python(const Dimension& dimension) {
  if (dimension.extent) return nb::int_(*dimension.extent);
  return dimension.name.empty() ? nb::none() : nb::object(to_python(dimension.name));
}

nb::list to_python(const Declarations& ports) {
  nb::list list;
  nb::list labels;
  const std::vector<std::string>* last = nullptr;
  for (const Declaration& port : ports) {
    nb::list dimensions;
    for (const Dimension& dimension : port.dimensions.value_or(std::vector<Dimension>())) {
      dimensions.append(to_python(dimension));
    }
    if (port.labels && std::exchange(last, port.labels.get()) != port.labels.get()) {
      labels = nb::list();
      for (const std::string& label : *port.labels) labels.append(to_python(label));
    }
    list.append(nb::make_tuple(
        to_python(port.name), port.dtype ? name_of(*port.dtype) : "",
        port.dimensions ? nb::object(dimensions) : nb::none(), port.is_sequence, port.is_optional,
        port.coding != nullptr ? port.coding->name : "", port.labels ? labels : nb::list()));
  }
  return list;
}

using Flag = std::atomic<bool>;

/// In the order of ModelMetadata's fields, and then the inputs that an initializer stands in for.
nb::tuple header_of(const Model& model) {
  const Metadata it = model.metadata();
  const nb::dict properties;
  for (const auto& [key, value] : it.properties) properties[to_python(key)] = to_python(value);
  nb::list initialized;
  for (const Declaration& input : model.inputs()) {
    if (input.has_default) initialized.append(to_python(input.name));
  }
  return nb::make_tuple(to_python(it.producer), to_python(it.domain), it.version,
                        to_python(it.description), to_python(it.graph_name),
                        to_python(it.graph_description), properties, initialized);
}

nb::dict run(Session& session, const Arrays& arrays,
             const std::map<std::string, python::GpuArray>& on_gpu, const Flag* terminate) {
  NamedTensors inputs = borrow(arrays);
  for (const auto& [name, array] : on_gpu) inputs.emplace(name, array.tensor);
  return arrays_of(Work(terminate).run([&] { return session.run(inputs); }));
}

nb::object run_plain(Session& session, nb::handle arrays, const Flag* terminate) {
  std::optional<python::PlainInputs> inputs = python::borrow_plain(arrays);
  if (!inputs) return nb::none();
  return python::to_plain(
      Work(terminate).run([&] { return session.run(std::move(inputs->tensors)); }));
}

nb::dict run_reference(const Model& model, const Arrays& arrays, bool is_wide, uint64_t seed) {
  const NamedTensors given = borrow(arrays);
  return arrays_of(Work().run([&] {
    NamedTensors inputs = admitted(model.inputs(), given);
    const auto seeded = inputs.emplace(seed_input, seed_tensor(seed)).first;
    const Graph graph = model.graph_for(inputs);
    if (std::ranges::count(input_signature(graph), seed_input, &Port::name) == 0) {
      inputs.erase(seeded);
    }
    Session::Outputs outputs;
    for (const Tensor& result :
         reference::evaluate(graph, arrange(input_signature(graph), inputs),
                             is_wide ? reference::Mode::wide : reference::Mode::typed)) {
      // It may be one of the inputs, or one of the model's weights.
      outputs.emplace_back(graph.outputs()[outputs.size()].name,
                           Tensor::from_bytes(result.type(), result.bytes()));
    }
    return outputs;
  }));
}

Model read(const std::variant<nb::bytes, Path>& model) {
  if (const auto* path = std::get_if<Path>(&model)) {
    if (file_starts_with(*path, Artifact::magic)) {
      throw InputError("{} is a compiled artifact; open it with veritune.load",
                       quote(path->string()));
    }
    return Work().run([&] { return Model::read(*path); });
  }
  const auto& bytes = std::get<nb::bytes>(model);
  const std::string_view content(bytes.c_str(), bytes.size());
  return Work().run([&] { return Model::parse(content); });
}

/// Each extent is the two ends of its range.
using Variant = std::map<std::string, std::vector<std::pair<int64_t, int64_t>>>;

InputRanges ranges_of(const Variant& variant) {
  InputRanges ranges;
  for (const auto& [name, extents] : variant) {
    std::vector<Extent::Bounds>& own = ranges[name];
    for (const auto& [low, high] : extents) {
      own.push_back({low, high});
      if (low != high) require_valid(own.back());
    }
  }
  return ranges;
}

void prepare(Session& session, const Variant& variant) {
  const InputRanges ranges = ranges_of(variant);
  const std::optional<InputShapes> shapes = as_shapes(ranges);
  shapes ? session.prepare(*shapes) : session.prepare_ranges(ranges);
}

/// What is asked for is compiled now, and so is a model whose inputs have fixed shapes.
std::shared_ptr<Session> open_session(const Model& model, const std::vector<Variant>& variants,
                                      const CompileOptions& options) {
  auto session = std::make_shared<Session>(model, options);
  for (const Variant& variant : variants) prepare(*session, variant);
  const Declarations& inputs = model.inputs();
  const auto is_loose = [](const Declaration& input) {
    return input.is_sequence || (input.is_optional && !input.has_default);
  };
  if (variants.empty() && first_open_input(inputs, with_implied_shapes(inputs, {})) == nullptr &&
      std::ranges::none_of(inputs, is_loose)) {
    session->prepare({});
  }
  return session;
}

/// Of the first part that computes anything; else what the options ask for.
std::pair<std::string, std::string> target_and_device(const Session& session) {
  for (const auto& artifact : session.artifacts()) {
    const format::ModelT& model = artifact->model();
    if (!model.outputs.empty()) return {format::target_of(model), format::device_of(model)};
  }
  return {session.options().target, session.options().device};
}

nb::dict to_python(const TuneProgress& progress) {
  nb::dict fields;
  fields["seconds"] = progress.seconds;
  fields["fraction"] = progress.fraction;
  fields["trials"] = progress.trials;
  fields["earlier_trials"] = progress.earlier_trials;
  fields["rejected"] = progress.rejected;
  fields["initial_latency"] = progress.initial_latency;
  fields["latency"] = progress.latency;
  return fields;
}

nb::tuple tune_model(const Model& model, const std::vector<Variant>& variants,
                     const std::optional<Arrays>& sample, const CompileOptions& options,
                     std::optional<double> budget, std::optional<int64_t> trials,
                     std::optional<uint64_t> seed, const nb::callable& on_progress,
                     const std::optional<std::string>& page_name) {
  Work work;
  const auto show = [&](const TuneProgress& progress) {
    work.call_python([&] { on_progress(to_python(progress)); });
    return true;
  };
  const TuneOptions tuning{budget, trials, seed, show, page_name.has_value()};
  const NamedTensors inputs = sample ? borrow(*sample) : NamedTensors();
  const Tuned tuned = work.run([&] {
    std::vector<Graph> graphs;
    for (const Variant& variant : variants) {
      if (const std::optional<InputShapes> shapes = as_shapes(ranges_of(variant))) {
        graphs.push_back(model.graph_for(*shapes));
        continue;
      }
      for (Sampled& sampled : import_ranges(model, ranges_of(variant))) {
        if (sampled.imported.needed_value) model.graph_for(sampled.shapes);  // asks for inputs
        graphs.push_back(std::move(sampled.imported.graph));
      }
    }
    if (sample) graphs.push_back(model.graph_for(admitted(model.inputs(), inputs)));
    if (graphs.empty()) graphs.push_back(model.graph_for(InputShapes()));
    Tuned outcome = tune(graphs, tuning, options);
    stop_if_cancelled();
    return outcome;
  });
  if (!tuned.compiled) throw InternalError("tuning stopped by itself");
  const Compiled& compiled = *tuned.compiled;
  const auto session = Work().run([&] {
    if (sample || !compiled.artifact->model().lengths.empty()) {
      return open_session(model, variants, options);
    }
    auto own = std::make_shared<Session>(model, options);
    own->adopt(compiled);
    for (const Variant& variant : variants) prepare(*own, variant);
    return own;
  });
  const std::string page = page_name ? report::page_of(tuned, *page_name) : "";
  return nb::make_tuple(session, to_python(tuned.progress), tuned.reproducers, to_python(page));
}

nb::list list_devices(const CompileOptions& options) {
  nb::list list;
  for (const DeviceSurvey& survey : Work().run([&] { return survey_devices(options); })) {
    const Accelerator device = survey.machine.accelerator.value_or(Accelerator());
    list.append(nb::make_tuple(survey.target, to_python(survey.name()), to_python(device.platform),
                               to_python(device.driver), survey.peak / 1e9, survey.is_default,
                               device.is_gpu));
  }
  return list;
}

nb::list list_cuda_names(const CompileOptions& options) {
  nb::list names;
  for (const Accelerator& device :
       Work().run([&] { return list_accelerators(Api::cuda, options); })) {
    names.append(to_python(device.name));
  }
  return names;
}

void bind_options(nb::module_& core) {
  nb::class_<CompileOptions>(core, "Options")
      .def(
          "__init__",
          [](CompileOptions* self, const std::string& target, int64_t threads,
             const std::optional<Path>& db, bool strict, const std::optional<std::string>& device,
             const std::optional<Path>& reproducers, bool winograd, bool reproducible,
             const std::string& triple, const std::string& cpu, const std::string& python) {
            resolve_threads(threads);  // for its errors; 0 is for the device to resolve
            new (self) CompileOptions{.target = target,
                                      .threads = static_cast<int>(threads),
                                      .db = db,
                                      .strict = strict,
                                      .winograd = winograd,
                                      .reproducible = reproducible,
                                      .device = device.value_or(std::string(default_device)),
                                      .python = python,
                                      .platform = platform_from(triple, cpu),
                                      .reproducers = reproducers};
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg().none(),
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg())
      .def_rw("consumes_weights", &CompileOptions::consumes_weights);
}

void bind_session(nb::module_& core) {
  // Whoever waits for a session's lock must not hold the GIL.
  const auto asked = [](auto getter) {
    return [getter](const Session& session) {
      return to_python(Work().run([&] { return getter(session); }));
    };
  };
  nb::class_<Session>(core, "Session")
      .def("run", run, nb::arg(), nb::arg(), nb::arg("terminate").none() = nb::none())
      .def("run_plain", run_plain, nb::arg().none(), nb::arg("terminate").none() = nb::none())
      .def("seed", &Session::seed)
      .def("prepare_for",
           [](Session& session, const Arrays& arrays) {
             const NamedTensors inputs = borrow(arrays);
             Work().run([&] { return session.prepare_for(inputs), true; });
           })
      .def("save", [](const Session& session,
                      const Path& path) { Work().run([&] { return session.save(path), true; }); })
      .def_prop_ro("inputs", asked([](const Session& it) { return it.inputs(); }))
      .def_prop_ro("outputs", asked([](const Session& it) { return it.outputs(); }))
      .def_prop_ro("target", asked([](const Session& it) { return target_and_device(it).first; }))
      .def_prop_ro("device", asked([](const Session& it) { return target_and_device(it).second; }))
      .def_prop_ro("declared_inputs",
                   [](const Session& it) { return to_python(it.declared_inputs()); })
      .def_prop_ro("declared_outputs",
                   [](const Session& it) { return to_python(it.declared_outputs()); })
      .def_prop_ro("threads",
                   [](const Session& it) { return Work().run([&] { return it.threads(); }); });
}

}  // namespace

void bind(nb::module_& core) {
  // The last one registered is tried first.
  translate<Error>("Error");
  translate<InputError>("InputError");
  translate<UnsupportedError>("UnsupportedError");
  translate<CheckError>("CheckError");
  translate<DeviceError>("DeviceError");
  core.attr("version") = version;

  nb::class_<Model>(core, "Model")
      .def_static("read", read)
      .def("reference", run_reference)
      .def("with_outputs", &Model::with_outputs)
      .def("header", header_of)
      .def("read_result",
           [](const Model& model, const Path& path) {
             return arrays_of(diagnose::read_result(path, model.outputs()));
           })
      .def_prop_ro("inputs", [](const Model& model) { return to_python(model.inputs()); })
      .def_prop_ro("outputs", [](const Model& model) { return to_python(model.outputs()); });

  bind_options(core);

  nb::class_<Flag>(core, "Flag").def(nb::init<>()).def("set", [](Flag& flag) { flag = true; });

  nb::class_<DeviceLock>(core, "DeviceLock").def_static("acquire", [](std::string_view device) {
    return Work().run([&] { return std::make_shared<DeviceLock>(parse_address(device)); });
  });

  bind_session(core);
  core.def("compile", [](const Model& model, const std::vector<Variant>& variants,
                         const CompileOptions& options) {
    return Work().run([&] { return open_session(model, variants, options); });
  });
  core.def("load", [](const Path& path, const CompileOptions& options) {
    return Work().run([&] { return std::make_shared<Session>(load_artifacts(path), options); });
  });
  core.def("to_maps", python::to_maps);
  core.def("devices", list_devices);
  core.def("cuda_names", list_cuda_names);
  core.def("tune", tune_model, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none(),
           nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg().none());
  core.def("require_page", [](const Path& path, const Model& model, const CompileOptions& options) {
    std::vector<Path> read = model.files();
    read.push_back(options.db.value_or(default_store_path()));
    require_writable(path, report::page_file, read);
  });
  core.def("write_page", [](const Path& path, const std::string& page) {
    Work().run([&] { return write_output(path, report::page_file, as_bytes(page)), true; });
  });
  python::bind_diagnosis(core);
  python::bind_probing(core);
  python::bind_gpu_array(core);
  python::bind_model_editor(core);
  python::bind_state(core);
}

}  // namespace veritune

NB_MODULE(_core, core) {
  // A module that is alive when the interpreter exits is no leak.
  nanobind::set_leak_warnings(false);
  veritune::bind(core);
}
