#include <map>
#include <utility>

#include "graph/text/extent_parser.h"
#include "graph/text/scanner.h"
#include "graph/text/text.h"
#include "support/text.h"

namespace veritune {
namespace {

using Labels = std::map<std::string, ValueId, std::less<>>;

std::string_view take_line(std::string_view& text) {
  const size_t end = std::min(text.find_first_of("\r\n"), text.size());
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(end);
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  return line;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  return text.starts_with(mark) ? text.substr(mark.size()) : text;
}

/// The lines that say something, in turn.
class Lines {
 public:
  explicit Lines(std::string_view text) : rest_(without_byte_order_mark(text)) {}

  int number() const { return number_; }
  ExtentParser& extents() { return extents_; }

  std::optional<Scanner> next() {
    while (!rest_.empty()) {
      ++number_;
      if (Scanner line(take_line(rest_)); !line.at_end()) return line;
    }
    return std::nullopt;
  }

 private:
  std::string_view rest_;
  int number_ = 0;
  ExtentParser extents_;
};

Graph parse_block(Lines& lines, size_t depth);

class LineParser {
 public:
  LineParser(Scanner line, Graph& graph, Labels& labels, Lines& lines, size_t depth)
      : scanner_(line), graph_(graph), labels_(labels), lines_(lines), depth_(depth) {}

  void statement() {
    if (scanner_.accept("output")) {
      std::string name = scanner_.quoted();
      scanner_.expect("=");
      graph_.add_output(std::move(name), value());
    } else if (scanner_.accept("length")) {
      lines_.extents().declare(scanner_);
    } else {
      definition();
    }
    if (!scanner_.at_end()) scanner_.fail("the end of the line");
  }

 private:
  void definition() {
    scanner_.expect("%");
    const std::string_view label = scanner_.word();
    scanner_.expect(":");
    node_.type = type();
    scanner_.expect("=");
    node_.operation = operation();
    if (scanner_.accept("name")) node_.name = scanner_.quoted();
    if (scanner_.accept("from")) node_.origin = scanner_.quoted();
    if (node_.is<Input>() && node_.name.empty()) node_.name = label;
    if (auto* repeat = std::get_if<Repeat>(&node_.operation)) {
      scanner_.expect("{");
      if (!scanner_.at_end()) scanner_.fail("the end of the line");
      repeat->body = std::make_shared<const Graph>(parse_block(lines_, depth_ + 1));
    }
    if (!labels_.emplace(label, graph_.add(node_)).second) {
      throw InputError("%{} is defined twice", label);
    }
  }

  Operation operation() {
    const std::string_view keyword = scanner_.word();
    if (keyword == "input") return Input{};
    if (keyword == "constant") return Constant{elements()};
    if (keyword == "lengths") return Lengths{extent_list()};
    if (keyword == "view") {
      return View{read(), scanner_.accept("fill") ? scanner_.number<double>() : 0};
    }
    if (keyword == "reduce") {
      const ScalarOp combiner = op(scanner_.word());
      Access access = read();
      return Reduce{combiner, extents(), std::move(access)};
    }
    if (keyword == "contract") {
      Access left = read();
      scanner_.expect(",");
      Access right = read();
      return Contraction{extents(), std::move(left), std::move(right)};
    }
    if (keyword == "reshape") {
      operands();
      return Reshape{};
    }
    if (keyword == "concat") return Concat{operands_and_axis()};
    if (keyword == "gather") return Gather{operands_and_axis()};
    if (keyword == "sort") return Sort{operands_and_axis()};
    if (keyword == "prefix") return Prefix{op(scanner_.word()), operands_and_axis()};
    if (keyword == "scatter") {
      const std::string_view mode = scanner_.word();
      return Scatter{operands_and_axis(),
                     mode == "replace" ? std::nullopt : std::optional(op(mode))};
    }
    if (keyword == "require") {
      operands();
      scanner_.expect("else");
      return Require{scanner_.quoted()};
    }
    if (keyword == "repeat") return repeat();
    if (keyword == "result") {
      const Result result{scanner_.number<size_t>()};
      operands();
      return result;
    }
    const Elementwise elementwise{op(keyword)};
    operands();
    return elementwise;
  }

  size_t operands_and_axis() {
    operands();
    scanner_.expect("axis");
    return scanner_.number<size_t>();
  }

  Repeat repeat();

  static ScalarOp op(std::string_view name) {
    if (const auto found = scalar_op_named(name)) return *found;
    throw InputError("{} is not an operation", quote(name));
  }

  template <class Item>
  auto list(Item item) {
    std::vector<decltype(item())> items;
    scanner_.expect("[");
    while (!scanner_.accept("]")) {
      if (!items.empty()) scanner_.expect(",");
      items.push_back(item());
    }
    return items;
  }

  Extent extent() { return lines_.extents().sum(scanner_); }

  Extents extent_list() {
    const std::vector<Extent> all = list([&] { return extent(); });
    return {all.begin(), all.end()};
  }

  Extents shape() {
    Extents result = extent_list();
    validate_shape(result);
    return result;
  }

  Extents extents() {
    scanner_.expect("over");
    return shape();
  }

  ValueType type() {
    const std::string_view name = scanner_.word();
    if (const auto dtype = dtype_named(name)) return {*dtype, shape()};
    throw InputError("{} is not a dtype", quote(name));
  }

  Tensor elements() {
    if (scanner_.accept("...")) throw InputError("the text was printed without its weights");
    if (scanner_.accept("hex")) {
      return Tensor::from_bytes(node_.type, scanner_.hex(node_.type.byte_count()));
    }
    const std::vector<Scalar> numbers = list([&] { return element(); });
    if (std::ssize(numbers) != element_count(node_.shape())) {
      throw InputError("{} cannot hold {} numbers", to_string(node_.type), numbers.size());
    }
    Tensor tensor(node_.type);
    const size_t size = size_of(tensor.dtype());
    for (size_t i = 0; i < numbers.size(); ++i) {
      std::memcpy(&tensor.bytes()[i * size], &numbers[i].bits, size);
    }
    return tensor;
  }

  Scalar element() {
    return with_number_type(node_.type.dtype, [&]<class Number>(Number) {
      if constexpr (std::is_same_v<Number, bool>) {
        const auto digit = scanner_.number<uint8_t>();
        if (digit > 1) throw InputError("a bool is 0 or 1, not {}", digit);
        return Scalar::of(digit == 1);
      } else if constexpr (is_narrow_float<Number>) {
        return Scalar::of(Number(scanner_.number<double>()));
      } else {
        return Scalar::of(scanner_.number<Number>());
      }
    });
  }

  ValueId value() {
    scanner_.expect("%");
    const std::string_view label = scanner_.word();
    const auto found = labels_.find(label);
    if (found == labels_.end()) throw InputError("%{} is used before it is defined", label);
    return found->second;
  }

  void operands() {
    node_.operands.push_back(value());
    while (scanner_.accept(",")) node_.operands.push_back(value());
  }

  Access read() {
    node_.operands.push_back(value());
    return list([&] { return index(); });
  }

  Affine index() {
    Affine sum = scanner_.accept("-") ? term() * -1 : term();
    while (true) {
      if (scanner_.accept("+")) {
        sum += term();
      } else if (scanner_.accept("-")) {
        sum += term() * -1;
      } else {
        return sum;
      }
    }
  }

  Affine term() {
    if (scanner_.accept("(")) {
      const Extent open = extent();
      scanner_.expect(")");
      if (!open.is_open()) throw InputError("{} needs no parentheses", open);
      return scanner_.accept("*") ? axis() * open : open;
    }
    if (!scanner_.at_digit()) return axis();
    const int64_t number = scanner_.number<uint32_t>();
    return scanner_.accept("*") ? axis() * number : number;
  }

  Affine axis() {
    const size_t rank = node_.shape().size();
    if (scanner_.accept("r")) return Affine::variable(rank + scanner_.number<uint8_t>());
    if (!scanner_.accept("i")) scanner_.fail("an axis such as i0 or r0");
    const size_t number = scanner_.number<uint8_t>();
    if (number >= rank) throw InputError("{} has no axis i{}", to_string(node_.type), number);
    return Affine::variable(number);
  }

  Scanner scanner_;
  Graph& graph_;
  Labels& labels_;
  Lines& lines_;
  size_t depth_;
  Node node_;
};

Repeat LineParser::repeat() {
  Repeat loop{nullptr, extent(), 0, scanner_.accept("while")};
  scanner_.expect("carry");
  loop.states = scanner_.number<size_t>();
  node_.operands = list([&] { return value(); });
  return loop;
}

Graph parse_block(Lines& lines, size_t depth) {
  if (depth > max_nesting) throw UnsupportedError("loops are nested over {} deep", max_nesting);
  Graph graph;
  Labels labels;
  while (std::optional<Scanner> line = lines.next()) {
    if (depth > 0 && line->accept("}")) {
      if (!line->at_end()) line->fail("the end of the line");
      return graph;
    }
    LineParser(*line, graph, labels, lines, depth).statement();
  }
  if (depth > 0) throw InputError("a loop's body has no closing brace; is the text truncated?");
  return graph;
}

void parse_header(Scanner scanner) {
  scanner.expect(graph_text_magic);
  if (const int version = scanner.number<int>(); version != graph_text_version) {
    throw InputError("the text form has version {}; this release reads version {}", version,
                     graph_text_version);
  }
  if (!scanner.at_end()) scanner.fail("the end of the line");
}

}  // namespace

bool is_graph_text(std::string_view content) {
  std::optional<Scanner> first = Lines(content).next();
  return first && first->accept(graph_text_magic);
}

Graph parse_graph(std::string_view text) {
  Lines lines(text);
  Graph graph;
  try {
    if (const std::optional<Scanner> header = lines.next()) parse_header(*header);
    graph = parse_block(lines, 0);
  } catch (const InputError& error) {
    throw InputError("line {}: {}", lines.number(), error.what());
  } catch (const Undecided& open) {
    throw InputError("line {}: it is not valid for every value of {}", lines.number(),
                     open.subject);
  }
  if (graph.outputs().empty()) throw InputError("the graph has no output; is it truncated?");
  return graph;
}

}  // namespace veritune
