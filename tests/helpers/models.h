// Small models with random weights, built with the importer's own operators.
#pragma once

#include <map>
#include <random>
#include <string>
#include <vector>

#include "import/onnx/node.h"
#include "optimize/regions.h"

namespace veritune::testing {

using Random = std::mt19937_64;
using Attributes = std::map<std::string, onnx::Attribute>;

/// VERITUNE_TEST_SCALE multiplies the number of cases in the property tests.
int scaled(int cases);

int64_t between(Random& random, int64_t low, int64_t high);

template <class Item>
Item one_of(Random& random, const std::vector<Item>& items) {
  return items[between(random, 0, std::ssize(items) - 1)];
}

Tensor normal(Random& random, const Shape& shape, double deviation = 1);
std::vector<Tensor> normal_inputs(Random& random, const Graph& graph, double deviation = 1);

struct Net {
  explicit Net(uint64_t seed = 0) : random(seed) {}

  Value input(const Extents& shape);
  Value weight(const Shape& shape, double deviation = 1);
  Value op(const std::string& type, const std::vector<Value>& inputs, Attributes attributes = {});

  /// With a bias, and padded so that a stride of 1 keeps the size.
  Value conv(Value x, int64_t filters, int64_t size, int64_t stride = 1, int64_t groups = 1);
  Value batch_norm(Value x);
  Value relu6(Value x) { return min(max(x, 0), 6); }

  Graph finish(const std::vector<Value>& outputs);

  Random random;
  Builder builder;
};

/// A stem, a depthwise block with a residual, a classifier and a Softmax.
Graph small_mobilenet();

/// The first alternative's first kernel in the last region of the optimised graph.
Kernel last_kernel(const Graph& model);

std::vector<float> values(const Tensor& tensor);

/// The L2 distance over the norm of `expected`. Either may have any dtype.
double relative_distance(const Tensor& actual, const Tensor& expected);

}  // namespace veritune::testing
