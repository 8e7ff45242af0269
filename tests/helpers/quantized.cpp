#include "helpers/quantized.h"

#include <algorithm>

#include "graph/indexing.h"

namespace veritune::testing {

Tensor random_codes(Random& random, DType dtype, const Shape& shape) {
  Tensor codes({dtype, shape});
  std::ranges::generate(codes.bytes(), [&] { return static_cast<std::byte>(random()); });
  return codes;
}

Kernel product_of(const QuantizedConvolution& layer) {
  Net net;
  Builder& builder = net.builder;
  const auto convert = [&](const std::string& type, Value x, double scale, double zero) {
    const Value step = full(builder, {DType::float32, {}}, scale);
    return net.op(type, {x, step, full(builder, {DType::uint8, {}}, zero)});
  };
  const auto picture = [&](const std::string& name, int64_t channels, double zero) {
    const Value codes = builder.input(name, {DType::uint8, {1, 9, 11, channels}});
    return convert("DequantizeLinear", transpose(codes, {0, 3, 1, 2}), 0.031, zero);
  };
  const Shape filters{layer.filters, layer.channels / layer.groups, layer.size, layer.size};
  const Value codes = builder.constant(random_codes(net.random, DType::int8, filters));
  const Value weights =
      net.op("DequantizeLinear", {codes, full(builder, {DType::float32, {}}, 0.002)});
  Value y =
      net.op("Conv",
             {picture("x", layer.channels, layer.input_zero), weights, net.weight({layer.filters})},
             {{"pads", Shape(4, layer.size / 2)}, {"group", layer.groups}});
  if (layer.has_residual) {
    y = convert("DequantizeLinear", convert("QuantizeLinear", y, 0.053, 119), 0.053, 119);
    y = y + picture("residual", layer.filters, 97);
  }
  y = convert("QuantizeLinear", y, 0.047, layer.output_zero);
  return last_kernel(net.finish({transpose(y, {0, 2, 3, 1})}));
}

Kernel product_of_nibbles(int64_t blocks, int64_t block_size, int64_t columns) {
  Net net;
  const Value bytes = net.builder.constant(
      random_codes(net.random, DType::uint8, {columns, blocks, block_size / 2}));
  return last_kernel(net.finish(
      {net.op("com.microsoft.MatMulNBits",
              {net.input({11, blocks * block_size}), bytes, net.weight({columns, blocks})},
              {{"K", blocks * block_size},
               {"N", columns},
               {"block_size", block_size},
               {"accuracy_level", int64_t{4}}})}));
}

}  // namespace veritune::testing
