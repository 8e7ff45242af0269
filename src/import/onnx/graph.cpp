#include "import/onnx/graph.h"

#include <algorithm>
#include <array>
#include <set>

#include "graph/indexing.h"
#include "graph/last_row.h"
#include "graph/lengths.h"
#include "import/onnx/document.h"
#include "import/onnx/inputs.h"
#include "import/onnx/operators.h"
#include "import/onnx/types/narrow.h"
#include "support/on_exit.h"
#include "tensor/seed.h"

namespace veritune::onnx {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<proto::NodeProto>;

/// Each call of a function, and each unrolled trip of a loop, counts its nodes again.
constexpr int64_t most_nodes = 200'000;
constexpr size_t deepest_call = 64;

/// Each node makes its own copy of a sequence, and this many tensors in one count as a node.
constexpr int64_t items_per_node = 64;

struct Import {
  const Document& document;
  Symbols& symbols;
  ShapeValues shape_values;
  Naming naming;
  Builder builder = {};
  RandomKeys keys = {};
  int64_t nodes = 0;
  size_t depth = 0;
  std::map<const proto::TensorProto*, Value> initializers = {};
  std::string pinned_by = {};
  std::set<const proto::NodeProto*> unneeded = {};
  std::set<std::string> grown = {};

  void substitute(const Substitution& substitution) {
    builder.graph =
        map_extents(builder.graph, [&](const Extent& it) { return substituted(it, substitution); });
  }

  void count_nodes(int64_t more) {
    nodes += more;
    if (nodes > most_nodes) {
      throw UnsupportedError("the model has over {} nodes, once inlined and unrolled", most_nodes);
    }
  }

  /// It goes in the outermost graph, which outlives the body that may be asking for it.
  Object initializer(const proto::TensorProto& source) {
    if (!initializers.contains(&source)) {
      const Tensor tensor = document.tensor(source);
      const ValueId id = builder.graph.add({Constant{tensor}, {}, tensor.type(), source.name()});
      initializers.emplace(&source, Value{&builder, id});
    }
    return object_of({initializers.at(&source), coding_of(source.data_type())});
  }
};

/// One call of a function, or the model's own graph. Subgraphs belong to the call that has them.
struct Call {
  int64_t opset;
  Attributes arguments = {};
  const proto::FunctionProto* function = nullptr;
  const Call* caller = nullptr;
};

void collect_names(const proto::NodeProto& node, std::set<std::string>& names) {
  names.insert(node.input().begin(), node.input().end());
  for (const proto::AttributeProto& attribute : node.attribute()) {
    for (const proto::NodeProto& inner : attribute.g().node()) collect_names(inner, names);
    for (const auto& output : attribute.g().output()) names.insert(output.name());
  }
}

std::set<const proto::NodeProto*> nodes_not_for(const Nodes& nodes,
                                                const std::vector<std::string>& outputs) {
  std::set<std::string> needed(outputs.begin(), outputs.end());
  const auto is_needed = [&](const std::string& name) {
    return !name.empty() && needed.contains(name);
  };
  std::set<const proto::NodeProto*> others;
  for (int position = nodes.size(); position-- > 0;) {
    if (std::ranges::any_of(nodes[position].output(), is_needed)) {
      collect_names(nodes[position], needed);
    } else {
      others.insert(&nodes[position]);
    }
  }
  return others;
}

/// Before the oldest opset, every other operator either means what it does now, or has an attribute
/// or an input that is then refused.
bool has_changed_silently(std::string_view type) {
  constexpr std::array changed{
      "BatchNormalization", "Dropout", "GRU", "LSTM", "PRelu", "RNN", "Selu"};
  return std::ranges::count(changed, type) > 0;
}

/// The names of one graph, or of one call of a function.
class Scope {
 public:
  /// A subgraph sees the names of its `outer` scope, and a function sees none.
  Scope(Import& import, const Call& call, const Scope* outer = nullptr)
      : import_(import), call_(call), outer_(outer) {
    if (import.depth++ > deepest_call) {
      throw UnsupportedError("functions and subgraphs are nested over {} deep", deepest_call);
    }
    import.count_nodes(1);
  }

  void define(const std::string& name, const Object& object) {
    if (name == seed_input) throw UnsupportedError("the name {} is reserved", quote(name));
    if (!objects_.emplace(name, object).second || initializers_.contains(name)) {
      throw InputError("the tensor {} is defined twice", quote(name));
    }
    // A function's own names could be mistaken for the model's, and would displace them.
    const bool may_name =
        call_.function == nullptr && (outer_ == nullptr || import_.naming == Naming::shared);
    if (const auto* value = std::get_if<Value>(&object); value != nullptr && may_name) {
      value->builder->graph.name(value->id, name);
    }
  }

  /// An input that has been defined overrides an initializer of its name.
  std::vector<Object> run(const proto::GraphProto& graph, const std::vector<std::string>& outputs) {
    for (const proto::TensorProto& tensor : graph.initializer()) {
      if (!initializers_.emplace(tensor.name(), &tensor).second) {
        throw InputError("two initializers are named {}", quote(tensor.name()));
      }
    }
    return run(graph.node(), outputs);
  }

 private:
  std::vector<Object> run(const Nodes& nodes, const std::vector<std::string>& outputs) {
    for (int position = 0; position < nodes.size(); ++position) {
      if (import_.unneeded.contains(&nodes[position])) continue;
      try {
        const bool is_outermost = outer_ == nullptr && call_.function == nullptr;
        is_outermost ? add_until_decided(nodes[position]) : add_node(nodes[position]);
      } catch (NeedsValue& needed_value) {
        std::set<std::string> needed(outputs.begin(), outputs.end());
        for (int later = position; later < nodes.size(); ++later) {
          collect_names(nodes[later], needed);
        }
        add_live_values(needed, needed_value);
        throw;
      }
    }
    std::vector<Object> results;
    for (const std::string& name : outputs) results.push_back(find(name));
    return results;
  }

  void add_live_values(const std::set<std::string>& needed, NeedsValue& needed_value) const {
    for (const auto& [name, object] : objects_) {
      if (!needed.contains(name)) continue;
      // The builder of a loop's body is gone by now, so only its address may be looked at.
      for (const Value value : tensors_in(object)) {
        if (value.builder == &import_.builder) needed_value.live.push_back(value.id);
      }
    }
  }

  /// Only in the outermost scope, where no operator is under way that holds on to extents.
  void add_until_decided(const proto::NodeProto& source) {
    import_.shape_values.begin_node(import_.builder.graph.size());
    import_.symbols.begin_node();
    for (const uint64_t keys = import_.keys.position();; import_.keys.rewind(keys)) {
      import_.shape_values.retry_node();
      // It may be an operator's ignorance of open extents that is at fault.
      const auto pin_an_input = [&] {
        const std::optional<Extent> open = open_extent_of(source);
        if (!open) throw;
        refine({Undecided::Question::value, *open}, source);
      };
      try {
        return add_node(source);
      } catch (const Undecided& question) {
        refine(question, source);
      } catch (const InputError&) {
        pin_an_input();
      } catch (const UnsupportedError&) {
        pin_an_input();
      }
    }
  }

  void refine(const Undecided& question, const proto::NodeProto& source) {
    if (question.question == Undecided::Question::value) import_.pinned_by = origin_of(source);
    import_.substitute(import_.symbols.refine(question));
  }

  std::optional<Extent> open_extent_of(const proto::NodeProto& source) const {
    for (const std::string& name : source.input()) {
      if (!objects_.contains(name)) continue;
      for (const Value value : tensors_in(objects_.at(name))) {
        for (const Extent& extent : value.shape()) {
          if (extent.is_open()) return extent;
        }
      }
    }
    return std::nullopt;
  }

  void add_node(const proto::NodeProto& source) {
    import_.count_nodes(1);
    const std::string origin = origin_of(source);
    try {
      const NodeDescription description = describe(source, origin);
      import_.builder.origin = origin;
      const proto::FunctionProto* function = import_.document.function_for(source);
      const std::vector<Object> results = function != nullptr
                                              ? call(*function, description)
                                              : build(operator_name(source), description);
      if (source.output().empty()) throw InputError("it has no output");
      for (int position = 0; position < source.output_size(); ++position) {
        if (source.output(position).empty()) continue;
        if (position >= std::ssize(results)) {
          throw InputError("it names {} outputs, but has {}", source.output_size(), results.size());
        }
        import_.count_nodes(std::ssize(tensors_in(results[position])) / items_per_node);
        define(source.output(position), with_own_value(results[position], origin));
      }
    } catch (const InputError& error) {
      throw InputError("{}: {}", origin, error.what());
    } catch (const UnsupportedError& error) {
      throw UnsupportedError("{}: {}", origin, error.what());
    }
  }

  /// A copy, if that is wanted and the node has only passed on what another has made.
  Object with_own_value(const Object& result, const std::string& origin) const {
    const auto* value = std::get_if<Value>(&result);
    if (import_.naming == Naming::shared || value == nullptr || outer_ != nullptr ||
        call_.function != nullptr ||
        (value->node().name.empty() && value->node().origin == origin &&
         !value->node().is<Repeat>())) {
      return result;
    }
    import_.builder.origin = origin;
    return import_.builder.add(Reshape{}, {*value}, value->type());
  }

  std::vector<Object> build(const std::string& type, const NodeDescription& description) {
    if (description.opset < oldest_opset && has_changed_silently(type)) {
      throw UnsupportedError("opset {} gives it another meaning, which is not supported",
                             description.opset);
    }
    OnnxNode node(import_.builder, import_.shape_values, import_.keys, import_.document.strings(),
                  description);
    const Results results = operators().at(type).build(node);
    node.require_all_understood();
    return {results.begin(), results.end()};
  }

  std::vector<Object> call(const proto::FunctionProto& function, const NodeDescription& caller) {
    if (std::ssize(caller.inputs) > function.input_size()) {
      throw InputError("it has {} inputs, but its function takes {}", caller.inputs.size(),
                       function.input_size());
    }
    for (const Call* open = &call_; open != nullptr; open = open->caller) {
      if (open->function == &function) throw InputError("its function calls itself");
    }
    Call inner{standard_opset(function.opset_import()).value_or(call_.opset), caller.attributes,
               &function, &call_};
    for (const proto::AttributeProto& fallback : function.attribute_proto()) {
      inner.arguments.emplace(fallback.name(), convert(fallback, import_.builder.origin));
    }
    Scope scope(import_, inner);
    for (int i = 0; i < function.input_size(); ++i) {
      scope.define(function.input(i), i < std::ssize(caller.inputs) ? caller.inputs[i] : Object());
    }
    return scope.run(function.node(), {function.output().begin(), function.output().end()});
  }

  NodeDescription describe(const proto::NodeProto& source, const std::string& origin) {
    NodeDescription node{call_.opset, {}, {}, {}};
    for (const std::string& name : source.input()) {
      if (call_.function == nullptr && import_.grown.contains(name)) {
        node.grown.insert(node.inputs.size());
      }
      node.inputs.push_back(name.empty() ? Object() : find(name));
    }
    for (const std::string& name : source.output()) node.outputs.push_back(!name.empty());
    for (const proto::AttributeProto& attribute : source.attribute()) {
      const std::string& reference = attribute.ref_attr_name();
      if (!reference.empty() && !call_.arguments.contains(reference)) continue;
      Attribute value =
          reference.empty() ? convert(attribute, origin) : call_.arguments.at(reference);
      if (!node.attributes.emplace(attribute.name(), std::move(value)).second) {
        throw InputError("attribute {} is given twice", quote(attribute.name()));
      }
    }
    return node;
  }

  Attribute convert(const proto::AttributeProto& attribute, const std::string& origin) {
    using Proto = proto::AttributeProto;
    const auto list = [](const auto& field) { return std::vector(field.begin(), field.end()); };
    switch (attribute.type()) {
      case Proto::INT: return attribute.i();
      case Proto::FLOAT: return attribute.f();
      case Proto::STRING: return attribute.s();
      case Proto::INTS: return list(attribute.ints());
      case Proto::FLOATS: return list(attribute.floats());
      case Proto::STRINGS: return list(attribute.strings());
      case Proto::TENSOR:
        if (const Coding* coding = coding_of(attribute.t().data_type())) {
          return CodedTensor{import_.document.tensor(attribute.t()), coding};
        }
        return import_.document.tensor(attribute.t());
      case Proto::GRAPH: return subgraph(attribute.g(), origin);
      default: return std::monostate();
    }
  }

  Subgraph subgraph(const proto::GraphProto& graph, const std::string& origin) {
    Subgraph result;
    // Before IR version 4, the initializers had to be listed too, after the real inputs.
    int count = graph.input_size();
    while (count > 0 && std::ranges::count(graph.initializer(), graph.input(count - 1).name(),
                                           &proto::TensorProto::name) > 0) {
      --count;
    }
    for (int i = 0; i < count; ++i) {
      result.input_ranks.push_back(graph.input(i).type().tensor_type().shape().dim_size());
    }
    for (const proto::ValueInfoProto& output : graph.output()) {
      const Declaration declared = declaration_of(output);
      const std::optional<Shape> shape = declared.fixed_shape();
      auto& type = result.output_types.emplace_back();
      if (shape && declared.dtype && !declared.is_sequence) type = {*declared.dtype, *shape};
    }
    result.inline_with = [this, &graph, count, origin](const std::vector<Object>& inputs) {
      if (std::ssize(inputs) != count) {
        throw InputError("its subgraph takes {} inputs, not {}", count, inputs.size());
      }
      Scope scope(import_, call_, this);
      for (int i = 0; i < count; ++i) scope.define(graph.input(i).name(), inputs[i]);
      std::vector<std::string> names;
      for (const auto& output : graph.output()) names.push_back(output.name());
      std::vector<Object> outputs = scope.run(graph, names);
      import_.builder.origin = origin;
      return outputs;
    };
    return result;
  }

  Object find(const std::string& name) const {
    if (const auto found = objects_.find(name); found != objects_.end()) return found->second;
    if (initializers_.contains(name)) return import_.initializer(*initializers_.at(name));
    if (outer_ != nullptr) return outer_->find(name);
    throw InputError("the tensor {} is used before it is defined", quote(name));
  }

  Import& import_;
  const Call& call_;
  const Scope* outer_;
  OnExit leave_{[this] { --import_.depth; }};
  std::map<std::string, Object> objects_;
  std::map<std::string, const proto::TensorProto*> initializers_;
};

void define_inputs(Import& import, const Declarations& inputs, const InputShapes& sample,
                   Scope& scope) {
  const std::map<std::string, Extents> shapes = open_shapes(import.symbols, inputs, sample);
  for (const Declaration& input : inputs) {
    const auto add = [&](const std::string& name) {
      if (!input.dtype) throw InputError("input {} has no element type", quote(name));
      return import.builder.input(name, {*input.dtype, shapes.at(name)});
    };
    Sequence sequence;
    while (input.is_sequence && shapes.contains(input.item_name(sequence.items.size()))) {
      sequence.items.push_back(add(input.item_name(sequence.items.size())));
    }
    if (input.is_sequence && (!sequence.items.empty() || !input.is_optional)) {
      scope.define(input.name, sequence);
    } else if (shapes.contains(input.name)) {
      // The carrier has values that the type has not.
      const Value given = move_axis(add(input.name), 0, input.grown_axis.value_or(0));
      if (input.grown_axis) import.grown.insert(input.name);
      const bool is_narrow = input.coding != nullptr && input.coding->is_number();
      import.builder.origin = "input " + quote(input.name);
      scope.define(input.name,
                   object_of({is_narrow ? narrowed(given, *input.coding) : given, input.coding}));
    } else if (!input.has_default) {
      scope.define(input.name, Object());
    }
  }
}

Value as_it_travels(Value output, const Declaration& declared) {
  if ((declared.grown_axis && output.rank() <= *declared.grown_axis) ||
      (declared.keeps_last && output.rank() < 3)) {
    throw InputError("output {} has shape {}, with no axis of positions", quote(declared.name),
                     to_string(output.shape()));
  }
  if (declared.grown_axis) return move_axis(output, *declared.grown_axis, 0);
  return declared.keeps_last ? last_along(output, output.rank() - 2) : output;
}

/// A model whose shapes vary often declares the outputs of one example, and an edited one those
/// that it once had. So only a dtype has to be right.
void add_output(Import& import, const Declaration& declared, const Object& object,
                bool has_one_form) {
  if (std::holds_alternative<Sequence>(object) != declared.is_sequence && !declared.is_optional) {
    throw InputError("output {} is declared as a {}, but is none", quote(declared.name),
                     declared.is_sequence ? "sequence" : "tensor");
  }
  const auto* coded = std::get_if<Coded>(&object);
  if (coded != nullptr && !declared.dtype) {
    throw UnsupportedError("output {} holds {}, which it has to declare", quote(declared.name),
                           coded->coding->name);
  }
  size_t position = 0;
  for (const Value value : tensors_in(object)) {
    if (const Coded own{value, coded != nullptr ? coded->coding : nullptr};
        own.coding != declared.coding) {
      throw InputError("output {} is declared as {}, but the model computes {}",
                       quote(declared.name),
                       declared.coding != nullptr ? declared.coding->name
                                                  : name_of(declared.dtype.value_or(value.dtype())),
                       type_name(own));
    }
    const DType dtype = declared.dtype.value_or(value.dtype());
    const auto mismatch = [&] {
      return fmt::format("output {} is declared as {}{}, but the model computes {}",
                         quote(declared.name), name_of(dtype), shape_text(declared),
                         to_string(value.type()));
    };
    if (dtype != value.dtype()) throw InputError("{}", mismatch());
    if (has_one_form && !declared.is_sequence && !declared.keeps_last &&
        !declared.admits(value.shape())) {
      import.document.warn_once(mismatch());
    }
    import.builder.graph.add_output(
        declared.is_sequence ? declared.item_name(position++) : declared.name,
        as_it_travels(value, declared).id);
  }
}

}  // namespace

Imported import_graph(const Document& document, const Declarations& inputs,
                      const Declarations& wanted, const InputShapes& shapes,
                      std::span<const Tensor> supplied, Naming naming, const Opening* opening) {
  Symbols symbols(opening);
  Import import{document, symbols, ShapeValues(supplied, symbols), naming};
  const auto finished = [&](std::optional<ValueId> needed_value, std::vector<ValueId> live) {
    const Substitution typical = symbols.typical_lengths(import.builder.graph);
    import.substitute(typical);
    Extents facts = symbols.facts();
    for (Extent& fact : facts) fact = substituted(fact, typical);
    return Imported{std::move(import.builder.graph),
                    needed_value,
                    std::move(live),
                    facts,
                    symbols.opening(),
                    import.pinned_by};
  };
  const Call outermost{document.opset()};
  Scope scope(import, outermost);
  define_inputs(import, inputs, shapes, scope);
  try {
    std::vector<std::string> names;
    for (const Declaration& declared : wanted) names.push_back(declared.name);
    if (wanted.size() < document.outputs().size()) {
      import.unneeded = nodes_not_for(document.graph().node(), names);
    }
    const std::vector<Object> outputs = scope.run(document.graph(), names);
    const auto is_fixed = [](const Declaration& input) { return input.fixed_shape().has_value(); };
    const bool has_one_form = supplied.empty() && std::ranges::all_of(document.inputs(), is_fixed);
    for (size_t i = 0; i < wanted.size(); ++i) {
      add_output(import, wanted[i], outputs[i], has_one_form);
    }
    while (const auto difference = loose_length(import.builder.graph, symbols, wanted)) {
      import.substitute(symbols.refine({Undecided::Question::is_zero, *difference}));
    }
    return finished(std::nullopt, {});
  } catch (const NeedsValue& needed_value) {
    return finished(needed_value.value, needed_value.live);
  } catch (const VariesInLoop&) {
    throw UnsupportedError("{}: a shape changes from trip to trip", import.builder.origin);
  }
}

}  // namespace veritune::onnx
