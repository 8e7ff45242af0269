#include "helpers/open_kernels.h"

#include "compile/pipeline.h"
#include "graph/indexing.h"

namespace veritune::testing {
namespace {

Value open_image(Net& net, Extent height, Extent width, int64_t channels) {
  return transpose(net.input({1, height, width, channels}), {0, 3, 1, 2});
}

Value channels_last(Value x) {
  return transpose(x, {0, 2, 3, 1});
}

Value open_attention(Net& net, Extent length, Extent /*second*/) {
  const auto heads = [&] { return transpose(net.input({1, length, 2, 11}), {0, 2, 1, 3}); };
  const Value queries = heads();
  const Value scores = net.op("MatMul", {queries, transpose(heads(), {0, 1, 3, 2})});
  const Value weights = net.op("Softmax", {scores * 0.23 + net.input({1, 1, 1, length})});
  return transpose(net.op("MatMul", {weights, heads()}), {0, 2, 1, 3});
}

}  // namespace

Kernel OpenSubject::kernel() const {
  Net net;
  const Value result = build(net, Extent(Symbol{0, 1, 1000, 24}), Extent(Symbol{1, 1, 1000, 24}));
  for (const Region& region : cut_regions(optimize(net.finish({result}), {}))) {
    for (const Alternative& calls : region.alternatives) {
      for (const Call& call : calls) {
        if (describe(call.kernel).starts_with(description)) return call.kernel;
      }
    }
  }
  throw InternalError("there is no kernel {}", description);
}

const std::vector<OpenSubject>& open_subjects() {
  static const std::vector<OpenSubject> all{
      {"Rows",
       [](Net& net, Extent batch, Extent length) {
         return max(net.op("MatMul", {net.input({batch, length, 19}), net.weight({19, 21})}), 0);
       },
       "block 1x12x21; tile 6x2x8 unroll 2", "matmul"},
      {"ColumnsAndTerms",
       [](Net& net, Extent columns, Extent terms) {
         return net.op("MatMul", {net.input({5, terms}), net.input({terms, columns})});
       },
       "block 5x32; tile 3x2x8 unroll 4", "matmul"},
      {"StridedConv",
       [](Net& net, Extent height, Extent width) {
         return channels_last(net.conv(open_image(net, height, width, 5), 9, 3, 2));
       },
       "block 1x3x*x9; tile 4x2x8 unroll 1", "conv"},
      {"DepthwisePointwise",
       [](Net& net, Extent height, Extent width) {
         const Value x = open_image(net, height, width, 9);
         return channels_last(net.conv(net.relu6(net.conv(x, 9, 5, 1, 9)), 7, 1));
       },
       "block 1x3x10x7; tile 4x1x8 unroll 5; tile 3x1x8 unroll 2", "depthwise 5x5 + conv"},
      {"MaxPool",
       [](Net& net, Extent height, Extent width) {
         return net.op(
             "MaxPool", {net.input({1, 2, height, width})},
             {{"kernel_shape", Shape{3, 3}}, {"pads", Shape(4, 1)}, {"strides", Shape{2, 1}}});
       },
       "block 1x2x4x*; tile 2x2x4 unroll 3", "max pool"},
      {"Softmax",
       [](Net& net, Extent rows, Extent length) {
         return net.op("Softmax", {net.input({rows, length})});
       },
       "block 4x*; tile 2x2x8 unroll 1 terms; tile 2x2x8 unroll 1; tile 3x2x4 unroll 1 terms; "
       "tile 1x1x8 unroll 1",
       "max of"},
      {"Attention", open_attention,
       "block 1x12x1x11; tile 2x1x8 unroll 1; tile 3x2x8 unroll 4; tile 2x1x8 unroll 1 terms; "
       "tile 1x2x8 unroll 1; tile 1x2x4 unroll 1 terms; tile 1x1x8 unroll 1; tile 3x2x8 unroll 2",
       "matmul k=11 + max"},
      {"Winograd",
       [](Net& net, Extent height, Extent width) {
         return channels_last(max(net.conv(open_image(net, height * 2, width * 2, 16), 16, 3), 0));
       },
       "block 1x1x1x3x2x4x2x16; tile 4x2x8 unroll 4; tile 4x1x8 unroll 4; tile 3x2x8 unroll 2; "
       "tile 2x2x8 unroll 4; tile 2x1x8 unroll 4",
       "winograd 4x4 + matmul"},
      {"ReversedAndPadded",
       [](Net& net, Extent rows, Extent length) {
         return slice(net.input({rows, length}), 1, length + 2, length + 7, -1, 3) * 2;
       },
       "block 3x16; tile 2x2x4 unroll 1", "elementwise"},
      {"Prefix",
       [](Net& net, Extent length, Extent lines) {
         return prefix(ScalarOp::add, net.input({length, lines}), 0);
       },
       "block *x20; tile 1x2x4 unroll 1", "prefix"},
  };
  return all;
}

std::vector<Shape> many_lengths(const Kernel& kernel, int64_t count) {
  const std::set<Symbol> symbols = symbols_of(kernel);
  std::vector<Shape> all;
  for (const Symbol& moving : symbols) {
    for (int64_t step = 0; step < count; ++step) {
      Shape& lengths = all.emplace_back();
      for (const Symbol& it : symbols) {
        lengths.push_back(it.low + (it == moving ? step : step * 5 % 13));
      }
    }
  }
  return all;
}

}  // namespace veritune::testing
