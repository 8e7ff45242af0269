#include "probing.h"

#include <nanobind/stl/set.h>
#include <nanobind/stl/unique_ptr.h>

#include "arrays.h"
#include "diagnose/probing/probe_case.h"
#include "diagnose/probing/uses.h"
#include "diagnosis.h"

namespace veritune::python {
namespace {

namespace nb = nanobind;
using diagnose::ProbeCase;

nb::tuple uses_of(const Model& model, const Arrays& arrays) {
  const NamedTensors inputs = borrow(arrays);
  const diagnose::Uses uses =
      Work().run([&] { return diagnose::uses_in(model.trace(admitted(model.inputs(), inputs))); });
  nb::dict by_name;
  for (const auto& [name, use] : uses.inputs) {
    by_name[to_python(name)] =
        nb::make_tuple(use.index_limit, use.terms, use.decides_shapes, use.thresholds);
  }
  return nb::make_tuple(by_name, uses.longest_sum, uses.has_products, uses.has_exponentials,
                        uses.has_extrema, uses.sorts);
}

std::unique_ptr<ProbeCase> probe_case(const Model& model, const Arrays& arrays,
                                      bool derives_bounds) {
  const NamedTensors inputs = copies_of(borrow(arrays));
  return Work().run([&] { return std::make_unique<ProbeCase>(model, inputs, derives_bounds); });
}

nb::dict expected_by(ProbeCase& subject) {
  nb::dict outputs;
  for (const ProbeCase::Expected& it : Work().run([&] { return subject.expected(); })) {
    outputs[to_python(it.name)] = nb::make_tuple(name_of(it.right.dtype()), bits_of(it.right),
                                                 bits_of(it.limits), it.allowed, it.scale);
  }
  return outputs;
}

}  // namespace

void bind_probing(nb::module_& core) {
  core.def("uses", uses_of);
  nb::class_<ProbeCase>(core, "ProbeCase")
      .def_static("of", probe_case)
      .def("expected", expected_by)
      .def("severity",
           [](ProbeCase& subject, const Arrays& arrays) {
             const NamedTensors result = borrow(arrays);
             return Work().run([&] { return subject.severity(result); });
           })
      .def("narrowed",
           [](ProbeCase& subject, const std::string& format) {
             const auto result = Work().run([&] { return subject.narrowed(format); });
             return result ? nb::object(arrays_of(*result)) : nb::none();
           })
      .def("judge",
           [](ProbeCase& subject, const Arrays& arrays, bool seeks_causes) {
             const NamedTensors result = borrow(arrays);
             return Work().run([&] { return json_text_of(subject.judge(result, seeks_causes)); });
           })
      .def("leaves_range",
           [](ProbeCase& subject, double least, double most) {
             return Work().run([&] { return subject.leaves_range(least, most); });
           })
      .def("can_trap",
           [](const ProbeCase& subject) { return Work().run([&] { return subject.can_trap(); }); });
}

}  // namespace veritune::python
