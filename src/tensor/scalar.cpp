#include "tensor/scalar.h"

namespace veritune {

Scalar Scalar::of(DType dtype, double value) {
  if (dtype == DType::boolean) return of(value > 0);
  return with_number_type(dtype, [&]<class Number>(Number) { return of(convert<Number>(value)); });
}

std::string to_string(const Scalar& scalar) {
  if (scalar.dtype == DType::float64) return fmt::format("{}", scalar.as<double>());
  if (is_float(scalar.dtype)) return fmt::format("{}", scalar.as<float>());
  return kind_of(scalar.dtype) == 'i' ? std::to_string(scalar.as<int64_t>())
                                      : std::to_string(scalar.bits);
}

}  // namespace veritune
