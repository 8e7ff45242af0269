#include "helpers/typed_kernels.h"

#include "compile/plan/generate.h"
#include "helpers/machines.h"
#include "helpers/running.h"
#include "lower/lower.h"

namespace veritune::testing {

std::vector<DType> all_dtypes() {
  std::vector<DType> dtypes(std::tuple_size_v<NumberTypes>);
  for (size_t i = 0; i < dtypes.size(); ++i) dtypes[i] = static_cast<DType>(i);
  return dtypes;
}

std::vector<Machine> processors() {
  std::vector<Machine> machines;
  for (const Isa isa : {Isa::sse2, Isa::avx2, Isa::avx512, Isa::neon}) {
    if (host_supports(isa)) machines.push_back({std::string(traits_of(isa).name), isa});
  }
  return machines;
}

Value Trial::input(const Tensor& argument, bool is_weight) {
  arguments.push_back(argument);
  weights.push_back(is_weight);
  return builder.input(fmt::format("x{}", arguments.size()), argument.type());
}

Kernel Trial::finish(Value result) const {
  Kernel kernel{builder.graph, weights, result.shape()};
  kernel.graph.add_output("y", result.id);
  return kernel;
}

Tensor Trial::run(const Kernel& kernel, const Schedule& schedule, const Machine& machine) const {
  return launch(kernel, *generate(kernel, lower(kernel, schedule), machine), arguments, machine);
}

Kernel Trial::stack(const std::vector<Value>& rows) {
  const Shape shape{std::ssize(rows), rows[0].shape()[1]};
  Value all = builder.constant(Tensor::filled({DType::uint64, {}}, 0));
  for (int64_t row = 0; row < shape[0]; ++row) {
    const DType dtype = rows[row].dtype();
    const Value bits = dtype == DType::boolean
                           ? rows[row]
                           : bitcast(rows[row], integer_dtype(size_of(dtype), false));
    all = all |
          view(cast(bits, DType::uint64), shape, {Affine::variable(0) - row, Affine::variable(1)});
  }
  return finish(all);
}

std::vector<Tensor> Trial::run_stacked(const Kernel& kernel, const std::vector<Value>& rows,
                                       int lanes, const Machine& machine) const {
  const int64_t length = kernel.shape()[1];
  ensure(length % 64 == 0, "the rows need no code for a tail");
  Schedule schedule{{kernel.shape()[0], 64},
                    std::vector(stages_of(kernel).size(), StageSchedule{lanes})};
  schedule.stages.back().lanes = 1;
  const Tensor stacked = run(kernel, schedule, machine);
  std::vector<Tensor> results;
  for (const Value row : rows) {
    std::vector<Scalar> elements;
    for (const uint64_t bits :
         stacked.elements<uint64_t>().subspan(results.size() * length, length)) {
      elements.push_back({row.dtype(), bits});
    }
    results.push_back(tensor_of({1, length}, elements));
  }
  return results;
}

Tensor tensor_of(const Shape& shape, const std::vector<Scalar>& elements) {
  Tensor tensor({elements.at(0).dtype, shape});
  ensure(std::ssize(elements) == tensor.size(), "the elements fill the shape");
  const size_t size = size_of(tensor.dtype());
  std::byte* bytes = tensor.bytes().data();
  for (size_t i = 0; i < elements.size(); ++i) {
    std::memcpy(bytes + i * size, &elements[i].bits, size);
  }
  return tensor;
}

std::string first_difference(const Tensor& actual, const Tensor& expected) {
  if (actual.type() != expected.type()) return "the type is " + to_string(actual.type());
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (actual.element(i) == expected.element(i)) continue;
    const double a = actual.at(i);
    const double b = expected.at(i);
    if (is_float(actual.dtype()) && (a == b || (std::isnan(a) && std::isnan(b)))) continue;
    return fmt::format("element {} is {}, not {}", i, to_string(actual.element(i)),
                       to_string(expected.element(i)));
  }
  return "";
}

}  // namespace veritune::testing
