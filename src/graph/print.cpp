#include "graph/text.h"
#include "support/hash.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace veritune {
namespace {

constexpr int64_t most_decimal_elements = 16;

std::string print_hex(std::span<const std::byte> bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text = "hex ";
  text.reserve(text.size() + 2 * bytes.size());
  for (const std::byte byte : bytes) {
    text += digits[std::to_integer<size_t>(byte >> 4)];
    text += digits[std::to_integer<size_t>(byte) & 15];
  }
  return text;
}

std::string print_elements(const Tensor& tensor, Weights weights) {
  const DType dtype = tensor.dtype();
  const bool is_number = dtype == DType::float32 || dtype == DType::float64 ||
                         dtype == DType::int32 || dtype == DType::int64;
  if (is_number && tensor.size() <= most_decimal_elements) {
    return with_number_type(
        dtype, [&]<class Number>(Number) { return "[" + join(tensor.elements<Number>()) + "]"; });
  }
  return weights == Weights::included ? print_hex(tensor.bytes()) : "...";
}

std::string print_operation(const Node& node, Weights weights) {
  const size_t rank = node.shape().size();
  const auto axis_name = [&](size_t axis) {
    return axis < rank ? fmt::format("i{}", axis) : fmt::format("r{}", axis - rank);
  };
  const auto read = [&](size_t operand, const Access& access) {
    const auto index = [&](const Affine& affine) { return to_string(affine, axis_name); };
    return fmt::format("%{}[{}]", node.operands[operand], join(access, ", ", index));
  };
  const std::string operands =
      join(node.operands, ", ", [](ValueId value) { return fmt::format("%{}", value); });
  return match(
      node.operation, [](const Input&) { return std::string("input"); },
      [&](const Constant& constant) {
        return "constant " + print_elements(constant.value, weights);
      },
      [&](const Elementwise& each) {
        return fmt::format("{} {}", name_of(each.function), operands);
      },
      [&](const Reshape&) { return "reshape " + operands; },
      [&](const View& view) {
        return "view " + read(0, view.access) +
               (view.fill == 0 ? "" : fmt::format(" fill {}", view.fill));
      },
      [&](const Concat& concat) { return fmt::format("concat {} axis {}", operands, concat.axis); },
      [&](const Reduce& reduce) {
        return fmt::format("reduce {} {} over {}", name_of(reduce.combiner), read(0, reduce.access),
                           to_string(reduce.extents));
      },
      [&](const Contraction& product) {
        return fmt::format("contract {}, {} over {}", read(0, product.left), read(1, product.right),
                           to_string(product.extents));
      });
}

}  // namespace

std::string print_graph(const Graph& graph, Weights weights) {
  std::string text = fmt::format("{} {}\n", graph_text_magic, graph_text_version);
  for (ValueId value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    text += fmt::format("%{}: {} = ", value, to_string(node.type));
    text += print_operation(node, weights);
    if (!node.name.empty()) text += " name " + quote(node.name);
    if (!node.origin.empty()) text += " from " + quote(node.origin);
    text += '\n';
  }
  for (const Output& output : graph.outputs()) {
    text += fmt::format("output {} = %{}\n", quote(output.name), output.value);
  }
  return text;
}

std::string digest_of(const Graph& graph) {
  Digest digest;
  digest.add(print_graph(graph, Weights::elided));
  for (const Node& node : graph.nodes()) {
    if (const auto* constant = node.as<Constant>()) digest.add(constant->value.bytes());
  }
  return digest.hex();
}

}  // namespace veritune
