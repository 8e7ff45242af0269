#include "reference/lines.h"

#include <algorithm>
#include <numeric>

#include "graph/summation.h"
#include "reference/elementwise.h"
#include "reference/indexing.h"
#include "reference/scalar.h"

namespace veritune::reference {
namespace {

/// A shape as [outer, length, inner].
struct Lines {
  Lines(const Shape& shape, size_t axis) : length(shape[axis]) {
    for (size_t other = 0; other < shape.size(); ++other) {
      if (other != axis) (other < axis ? outer : inner) *= shape[other];
    }
  }

  /// Calls `visit(position, line's start in a tensor with `other` elements on the axis)` for each
  /// element, in row-major order.
  template <class Visit>
  void walk(int64_t other, Visit visit) const {
    int64_t position = 0;
    for (int64_t i = 0; i < outer; ++i) {
      for (int64_t step = 0; step < length; ++step) {
        for (int64_t j = 0; j < inner; ++j) visit(position++, i * other * inner + j);
      }
    }
  }

  int64_t outer = 1;
  int64_t length;
  int64_t inner = 1;
};

template <class Number, class Combine>
Tensor scatter_with(size_t axis, const Tensor& target, const Tensor& indices, const Tensor& updates,
                    Combine combine) {
  Tensor result = Tensor::from_bytes(target.type(), target.bytes());
  const Tensor places = broadcast(indices, updates.shape());
  const Lines lines(updates.shape(), axis);
  const int64_t extent = target.shape()[axis];
  lines.walk(extent, [&](int64_t position, int64_t start) {
    const int64_t index = bits_of<int64_t>(places)[position];
    if (index < 0 || index >= extent) return;
    Number& element = bits_of<Number>(result)[start + index * lines.inner];
    element = combine(element, bits_of<Number>(updates)[position]);
  });
  return result;
}

template <class Number>
Tensor compensated_prefix(const Lines& lines, const Tensor& source) {
  Tensor result(source.type());
  std::vector<CompensatedSum<Number>> sums(lines.inner);
  lines.walk(lines.length, [&](int64_t at, int64_t start) {
    CompensatedSum<Number>& sum = sums[start % lines.inner];
    if (at == start) sum = {};
    sum.add(bits_of<Number>(source)[at]);
    bits_of<Number>(result)[at] = sum.total();
  });
  return result;
}

}  // namespace

Tensor gather_along(size_t axis, const Tensor& source, const Tensor& indices, const Shape& shape) {
  const int64_t extent = source.shape()[axis];
  const Shape strides = dense_strides(source.shape());
  Shape others = source.shape();
  others[axis] = 1;
  Tensor starts({DType::int64, others});
  const std::span<int64_t> each_start = starts.elements<int64_t>();
  Lines(others, axis).walk(extent, [&](int64_t position, int64_t at) {
    each_start[position] = at;
  });
  starts = broadcast(starts, shape);
  const Tensor places = broadcast(indices, shape);

  Tensor result({source.dtype(), shape});
  with_bits_type(source.dtype(), [&]<class Bits>(Bits) {
    const std::span<int64_t> index = places.elements<int64_t>();
    const int64_t* start = bits_of<int64_t>(starts);
    const Bits* from = bits_of<Bits>(source);
    Bits* to = bits_of<Bits>(result);
    for (size_t i = 0; i < index.size(); ++i) {
      to[i] = index[i] >= 0 && index[i] < extent ? from[start[i] + index[i] * strides[axis]] : 0;
    }
  });
  return result;
}

Tensor scatter_along(const Scatter& scatter, std::span<const Tensor> operands) {
  const DType dtype = operands[0].dtype();
  if (!scatter.combiner) {
    return with_bits_type(dtype, [&]<class Bits>(Bits) {
      return scatter_with<Bits>(scatter.axis, operands[0], operands[1], operands[2],
                                [](Bits, Bits update) { return update; });
    });
  }
  const ScalarOp combiner = *scatter.combiner;
  Tensor result;
  with_working_type(dtype, [&]<class Number>(Number) {
    with_combiner<Number>(combiner, [&](auto combine) {
      result = scatter_with<Number>(scatter.axis, cast(operands[0], dtype_of<Number>()),
                                    operands[1], cast(operands[2], dtype_of<Number>()), combine);
    });
  });
  return cast(result, dtype);
}

Tensor prefix_along(const Prefix& prefix, const Tensor& source, Sums sums) {
  const Lines lines(source.shape(), prefix.axis);
  if (sums == Sums::blocked && lines.length > sum_block) {
    return source.dtype() == DType::float32 ? compensated_prefix<float>(lines, source)
                                            : compensated_prefix<double>(lines, source);
  }
  return with_working_type(source.dtype(), [&]<class Number>(Number) {
    const Tensor terms = cast(source, dtype_of<Number>());
    const Tensor result = Tensor::from_bytes(terms.type(), terms.bytes());
    const std::span<Number> totals = result.elements<Number>();
    with_combiner<Number>(prefix.combiner, [&](auto combine) {
      lines.walk(lines.length, [&](int64_t at, int64_t start) {
        if (at != start) totals[at] = combine(totals[at - lines.inner], totals[at]);
      });
    });
    return cast(result, source.dtype());
  });
}

Tensor sort_along(size_t axis, const Tensor& keys) {
  const Lines lines(keys.shape(), axis);
  Tensor result({DType::int64, keys.shape()});
  with_working_type(keys.dtype(), [&]<class Number>(Number) {
    const Tensor held = cast(keys, dtype_of<Number>());
    std::vector<int64_t> order(lines.length);
    lines.walk(lines.length, [&](int64_t at, int64_t start) {
      if (at != start) return;
      const Number* line = bits_of<Number>(held) + start;
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, {}, [&](int64_t i) { return line[i * lines.inner]; });
      int64_t* positions = bits_of<int64_t>(result) + start;
      for (int64_t i = 0; i < lines.length; ++i) positions[i * lines.inner] = order[i];
    });
  });
  return result;
}

}  // namespace veritune::reference
