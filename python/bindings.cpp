// The extension behind the Python package. Conversions and documentation live in the package.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "compile/devices.h"
#include "compile/load.h"
#include "gil.h"
#include "import/import.h"
#include "runtime/module.h"
#include "support/files.h"
#include "support/text.h"
#include "support/version.h"
#include "tune/tune.h"

namespace veritune {
namespace {

namespace nb = nanobind;
using Path = std::filesystem::path;
using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

using python::to_python;
using python::WithoutGil;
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

Tensor borrow(const std::string& name, const Array& array) {
  using Code = nb::dlpack::dtype_code;
  const std::map<Code, char> kinds{
      {Code::Bool, 'b'}, {Code::Int, 'i'}, {Code::UInt, 'u'}, {Code::Float, 'f'}};
  const auto kind = kinds.find(static_cast<Code>(array.dtype().code));
  const auto dtype =
      kind == kinds.end() ? std::nullopt : dtype_of_kind(kind->second, array.itemsize());
  if (!dtype) throw InputError("input {} has a dtype that no model takes", quote(name));
  return Tensor::borrow({*dtype, {array.shape_ptr(), array.shape_ptr() + array.ndim()}},
                        array.data());
}

nb::object to_python(const Tensor& tensor) {
  const nb::capsule owner(new Tensor(tensor),
                          [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::numpy, float>(tensor.elements<float>().data(), shape.size(), shape.data(),
                                       owner)
      .cast();
}

nb::list to_python(const Signature& ports) {
  nb::list list;
  for (const auto& [name, type] : ports) {
    list.append(nb::make_tuple(to_python(name), name_of(type.dtype), type.shape));
  }
  return list;
}

nb::dict run(const Module& module, const std::map<std::string, Array>& arrays) {
  NamedTensors inputs;
  for (const auto& [name, array] : arrays) inputs[name] = borrow(name, array);
  const NamedTensors outputs = [&] {
    const WithoutGil released;
    return module.run(inputs);
  }();
  nb::dict result;
  for (const Port& port : module.outputs()) {
    result[to_python(port.name)] = to_python(outputs.at(port.name));
  }
  return result;
}

Graph read(const std::variant<nb::bytes, Path>& model, const InputShapes& shapes) {
  if (const auto* path = std::get_if<Path>(&model);
      path && file_starts_with(*path, Artifact::magic)) {
    throw InputError("{} is a compiled artifact; open it with veritune.load",
                     quote(path->string()));
  }
  if (const auto* path = std::get_if<Path>(&model)) {
    return Work().run([&] { return read_model(*path, shapes); });
  }
  const auto& bytes = std::get<nb::bytes>(model);
  const std::string_view content(bytes.c_str(), bytes.size());
  return Work().run([&] { return Model::parse(content).graph_for(shapes); });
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

nb::tuple tune_graph(const Graph& graph, const CompileOptions& options,
                     std::optional<double> budget, std::optional<int64_t> trials,
                     std::optional<uint64_t> seed, const nb::callable& on_progress) {
  Work work;
  // Calling into Python is also what lets Ctrl-C through.
  const TuneOptions tuning{budget, trials, seed, [&](const TuneProgress& progress) {
                             work.call_python([&] { on_progress(to_python(progress)); });
                             return true;
                           }};
  const Tuned tuned = work.run([&] { return tune(graph, tuning, options); });
  if (!tuned.compiled) throw InternalError("tuning stopped by itself");
  const auto artifact = tuned.compiled->artifact;
  return nb::make_tuple(
      Work().run([&] { return std::make_shared<Module>(artifact, options.threads); }),
      to_python(tuned.progress), tuned.reproducers);
}

nb::list list_devices() {
  nb::list list;
  for (const DeviceSurvey& survey : Work().run([] { return survey_devices(); })) {
    const Accelerator device = survey.machine.accelerator.value_or(Accelerator());
    list.append(nb::make_tuple(survey.target, to_python(survey.name()), to_python(device.platform),
                               to_python(device.driver), survey.peak / 1e9, survey.is_default));
  }
  return list;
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

  nb::class_<Graph>(core, "Graph").def_static("read", read);

  nb::class_<CompileOptions>(core, "Options")
      .def(
          "__init__",
          [](CompileOptions* self, const std::string& target, int64_t threads,
             const std::optional<Path>& db, bool strict, const std::optional<std::string>& device,
             const std::optional<Path>& reproducers) {
            new (self) CompileOptions{.target = target,
                                      .threads = resolve_threads(threads),
                                      .db = db,
                                      .strict = strict,
                                      .device = device.value_or(std::string(default_device)),
                                      .reproducers = reproducers};
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg().none());

  nb::class_<Module>(core, "Module")
      .def("run", run)
      .def("save",
           [](const Module& module, const Path& path) {
             const WithoutGil released;
             module.artifact().save(path);
           })
      .def_prop_ro("inputs", [](const Module& module) { return to_python(module.inputs()); })
      .def_prop_ro("outputs", [](const Module& module) { return to_python(module.outputs()); })
      .def_prop_ro("threads", &Module::threads)
      .def_prop_ro(
          "target",
          [](const Module& module) { return format::target_of(module.artifact().model()); })
      .def_prop_ro("device", [](const Module& module) {
        return to_python(format::device_of(module.artifact().model()));
      });

  core.def("compile", [](const Graph& graph, const CompileOptions& options) {
    return Work().run([&] {
      return std::make_shared<Module>(compile(graph, options).artifact, options.threads);
    });
  });
  core.def("load", [](const Path& path, const CompileOptions& options) {
    return Work().run([&] { return load_module(Artifact::load(path), options); });
  });
  core.def("devices", list_devices);
  core.def("tune", tune_graph, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(),
           nb::arg().none(), nb::arg());
}

}  // namespace veritune

NB_MODULE(_core, core) {
  // A module that is alive when the interpreter exits is no leak.
  nanobind::set_leak_warnings(false);
  veritune::bind(core);
}
