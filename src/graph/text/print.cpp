#include "graph/lengths.h"
#include "graph/text/text.h"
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
  if (tensor.size() <= most_decimal_elements) {
    std::vector<std::string> numbers;
    for (int64_t i = 0; i < tensor.size(); ++i) numbers.push_back(to_string(tensor.element(i)));
    return "[" + join(numbers) + "]";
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
      [&](const Lengths& lengths) { return "lengths " + to_string(lengths.values); },
      [&](const Elementwise& each) { return fmt::format("{} {}", name_of(each.op), operands); },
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
      },
      [&](const Gather& gather) { return fmt::format("gather {} axis {}", operands, gather.axis); },
      [&](const Scatter& scatter) {
        return fmt::format("scatter {} {} axis {}",
                           scatter.combiner ? name_of(*scatter.combiner) : "replace", operands,
                           scatter.axis);
      },
      [&](const Prefix& prefix) {
        return fmt::format("prefix {} {} axis {}", name_of(prefix.combiner), operands, prefix.axis);
      },
      [&](const Sort& sort) { return fmt::format("sort {} axis {}", operands, sort.axis); },
      [&](const Require& require) {
        return fmt::format("require {} else {}", operands, quote(require.message));
      },
      [&](const Repeat& repeat) {
        return fmt::format("repeat {}{} carry {} [{}]", repeat.trips,
                           repeat.is_conditional ? " while" : "", repeat.states, operands);
      },
      [&](const Result& result) { return fmt::format("result {} {}", result.position, operands); });
}

void print_lines(const Graph& graph, Weights weights, const std::string& margin,
                 std::string& text) {
  for (ValueId value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    text += fmt::format("{}%{}: {} = ", margin, value, to_string(node.type));
    text += print_operation(node, weights);
    if (!node.name.empty()) text += " name " + quote(node.name);
    if (!node.origin.empty()) text += " from " + quote(node.origin);
    if (const auto* repeat = node.as<Repeat>()) {
      text += " {\n";
      print_lines(*repeat->body, weights, margin + "  ", text);
      text += margin + "}";
    }
    text += '\n';
  }
  for (const Output& output : graph.outputs()) {
    text += fmt::format("{}output {} = %{}\n", margin, quote(output.name), output.value);
  }
}

}  // namespace

std::string print_graph(const Graph& graph, Weights weights) {
  std::string text = fmt::format("{} {}\n", graph_text_magic, graph_text_version);
  for (const auto& [number, low, high, typical] : symbols_of(graph)) {
    text += fmt::format("length n{} from {} to {} typically {}\n", number, low, high, typical);
  }
  print_lines(graph, weights, "", text);
  return text;
}

std::string digest_of(const Graph& graph) {
  Digest digest;
  digest.add(print_graph(graph, Weights::elided));
  for (const Graph* part : graphs_in(graph)) {
    for (const Node& node : part->nodes()) {
      if (const auto* constant = node.as<Constant>()) digest.add(constant->value.bytes());
    }
  }
  return digest.hex();
}

}  // namespace veritune
