#include "reference/indexing.h"

#include <algorithm>
#include <utility>

#include "graph/summation.h"
#include "reference/elementwise.h"
#include "reference/scalar.h"
#include "support/arithmetic.h"

namespace veritune::reference {
namespace {

/// The axis for the inner loop: the last one that is long enough to pay for setting it up.
size_t inner_axis(const Shape& axes) {
  for (size_t axis = axes.size(); axis-- > 0;) {
    if (axes[axis] >= 16) return axis;
  }
  return std::ranges::max_element(axes) - axes.begin();
}

/// Narrows `steps` to those at which 0 <= start + step * slope < extent.
void keep_inside(Extent::Bounds& steps, int64_t start, int64_t slope, int64_t extent) {
  if (slope < 0) {
    keep_inside(steps, extent - 1 - start, -slope, extent);
  } else if (slope > 0) {
    steps.low = std::max(steps.low, ceil_div(-start, slope));
    steps.high = std::min(steps.high, floor_div(extent - 1 - start, slope));
  } else if (start < 0 || start >= extent) {
    steps.high = -1;
  }
}

/// For each point of `axes` at which `access` is inside the source, sets the element of `output`
/// that the leading axes name to `combine` of itself and the source's element.
template <class Number, class Element, class Combine>
void walk(Shape axes, const Tensor& source, const Access& access, const Shape& shape,
          Element* output, Combine combine) {
  if (axes.empty()) axes = {1};
  if (element_count(axes) == 0) return;
  const Affine from = flatten(access, dense_strides(source.shape()));
  const Affine to = flatten(identity_access(shape.size()), dense_strides(shape));
  const std::vector<Interval> ranges = ranges_of(axes);
  std::vector<size_t> padded;
  for (size_t dimension = 0; dimension < access.size(); ++dimension) {
    if (!access[dimension].bounds(ranges).within(source.shape()[dimension])) {
      padded.push_back(dimension);
    }
  }

  const size_t inner = inner_axis(axes);
  const int64_t length = std::exchange(axes[inner], 1);
  const int64_t from_step = from.coefficient(inner);
  const int64_t to_step = to.coefficient(inner);
  const Number* input = bits_of<Number>(source);
  Shape position(axes.size());
  do {
    Extent::Bounds steps{0, length - 1};
    for (const size_t dimension : padded) {
      const Affine& index = access[dimension];
      keep_inside(steps, index.evaluate(position), index.coefficient(inner),
                  source.shape()[dimension]);
    }
    const int64_t from_start = from.evaluate(position);
    const int64_t to_start = to.evaluate(position);
    const auto walk_line = [&](int64_t from_stride, int64_t to_stride) {
      for (int64_t step = steps.low, last = steps.high; step <= last; ++step) {
        Element& element = output[to_start + step * to_stride];
        element = combine(element, input[from_start + step * from_stride]);
      }
    };
    // Strides that the compiler knows let it use vectors.
    from_step == 1 && to_step == 1 ? walk_line(1, 1) : walk_line(from_step, to_step);
  } while (advance(position, axes));
}

template <class Number>
Tensor sum_in_blocks(const Reduce& reduction, const Tensor& source, const Shape& shape) {
  struct Sum {
    CompensatedSum<Number> blocks;
    Number block = 0;
    int32_t terms = 0;
  };
  std::vector<Sum> sums(element_count(shape));
  walk<Number>(concatenate(shape, reduction.extents), source, reduction.access, shape, sums.data(),
               [](Sum sum, Number term) {
                 sum.block += term;
                 if (++sum.terms < sum_block) return sum;
                 sum.blocks.add(sum.block);
                 return Sum{sum.blocks};
               });
  Tensor result({source.dtype(), shape});
  std::ranges::transform(sums, bits_of<Number>(result),
                         [](const Sum& sum) { return sum.blocks.total() + sum.block; });
  return result;
}

}  // namespace

Tensor gather(const Tensor& source, const Access& access, const Shape& shape, double fill) {
  if (only_reshapes(access, source.shape(), shape)) return source.reshaped(shape);
  const bool is_padded = !stays_inside(access, source.shape(), ranges_of(shape));
  Tensor result =
      is_padded ? Tensor::filled({source.dtype(), shape}, fill) : Tensor({source.dtype(), shape});
  with_bits_type(source.dtype(), [&]<class Number>(Number) {
    walk<Number>(shape, source, access, shape, bits_of<Number>(result),
                 [](Number, Number read) { return read; });
  });
  return result;
}

Tensor broadcast(const Tensor& source, const Shape& shape) {
  if (source.shape() == shape) return source;
  Access access = identity_access(source.shape().size());
  for (size_t axis = 0; axis < access.size(); ++axis) {
    if (source.shape()[axis] == 1) access[axis] = 0;
  }
  return gather(source, access, shape);
}

Tensor reduce(const Reduce& reduction, const Tensor& source, const Shape& shape, Sums sums) {
  if (sums == Sums::blocked && element_count(reduction.extents) > sum_block) {
    return source.dtype() == DType::float32 ? sum_in_blocks<float>(reduction, source, shape)
                                            : sum_in_blocks<double>(reduction, source, shape);
  }
  return with_working_type(source.dtype(), [&]<class Number>(Number) {
    const Scalar identity = Scalar::of(source.dtype(), identity_of(reduction.combiner));
    const Tensor result = Tensor::filled(shape, Scalar::of(identity.as<Number>()));
    with_combiner<Number>(reduction.combiner, [&](auto combine) {
      walk<Number>(concatenate(shape, reduction.extents), cast(source, result.dtype()),
                   reduction.access, shape, bits_of<Number>(result), combine);
    });
    return cast(result, source.dtype());
  });
}

}  // namespace veritune::reference
