#include "state.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>

#include "arrays.h"
#include "gil.h"
#include "session/state.h"

namespace veritune::python {
namespace {

namespace nb = nanobind;

nb::dict run(State& state, const Arrays& arrays, const std::atomic<bool>* terminate) {
  const NamedTensors inputs = borrow(arrays);
  return arrays_of(Work(terminate).run([&] { return state.run(inputs); }));
}

nb::dict carried_by(const State& state) {
  nb::dict pairs;
  for (const auto& carry : state.carries()) {
    pairs[to_python(carry->output)] = to_python(carry->input);
  }
  return pairs;
}

}  // namespace

void bind_state(nb::module_& core) {
  // Whoever waits for a state's lock must not hold the GIL.
  nb::class_<State>(core, "State")
      .def_static("of",
                  [](Session& session, const std::map<std::string, std::string>& carried,
                     const std::set<std::string>& last) {
                    return Work().run([&] {
                      return std::make_shared<State>(session, StateOptions{carried, last});
                    });
                  })
      .def("run", run, nb::arg(), nb::arg("terminate").none() = nb::none())
      .def("truncate",
           [](State& state, int64_t length) {
             Work().run([&] { return state.truncate(length), true; });
           })
      .def("reset", [](State& state) { Work().run([&] { return state.reset(), true; }); })
      .def(
          "tensors",
          [](const State& state) { return arrays_of(Work().run([&] { return state.tensors(); })); })
      .def("first_tensors", [](const State& state) { return arrays_of(state.first_tensors()); })
      .def("save",
           [](const State& state, const std::filesystem::path& path) {
             Work().run([&] { return state.save(path), true; });
           })
      .def_prop_ro("length",
                   [](const State& state) { return Work().run([&] { return state.length(); }); })
      .def_prop_ro("carried", carried_by);
}

}  // namespace veritune::python
