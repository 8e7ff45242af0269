#include <array>
#include <cstring>
#include <limits>

#include "fuzz/targets.h"
#include "import/onnx/operators.h"
#include "onnx-ml.pb.h"

namespace veritune::fuzz {
namespace {

namespace proto = onnx::proto;

class Mutator {
 public:
  explicit Mutator(std::mt19937_64& random) : random_(random) {}

  void change(proto::ModelProto& model) {
    if (one_in(16) && !model.opset_import().empty()) {
      pick(*model.mutable_opset_import()).set_version(7 + below(23));
    } else {
      change(*model.mutable_graph());
    }
  }

 private:
  int below(size_t count) { return static_cast<int>(random_() % count); }
  bool one_in(size_t count) { return below(count) == 0; }

  template <class List>
  auto pick(List& list) -> decltype(list[0]) {
    return list[below(list.size())];
  }

  int64_t integer() {
    static constexpr auto edges =
        std::to_array<int64_t>({INT64_MIN, INT64_MIN + 1, INT32_MIN, -65536, 1000, 65536, 1 << 30,
                                INT32_MAX, int64_t{1} << 32, int64_t{1} << 62, INT64_MAX});
    return one_in(3) ? pick(edges) : below(9) - 3;
  }

  float real() {
    using Limits = std::numeric_limits<float>;
    static constexpr auto edges = std::to_array<float>(
        {0, -1, 0.5, 3, 1e-30, 1e9, -1e19, Limits::max(), Limits::infinity(), Limits::quiet_NaN()});
    return pick(edges);
  }

  /// Grows it, shrinks it, or has `fill` change one item.
  template <class List, class Fill>
  void change_list(List& list, Fill fill) {
    if (list.empty() || one_in(6)) {
      fill(*list.Add());
    } else if (one_in(6)) {
      list.RemoveLast();
    } else {
      fill(pick(list));
    }
  }

  void change(proto::GraphProto& graph) {
    if (one_in(3) && !graph.input().empty()) {
      change(*pick(*graph.mutable_input()).mutable_type()->mutable_tensor_type());
    } else if (one_in(2) && !graph.initializer().empty()) {
      change(pick(*graph.mutable_initializer()));
    } else if (!graph.node().empty()) {
      change(pick(*graph.mutable_node()), graph);
    }
  }

  void change(proto::TypeProto::Tensor& type) {
    if (one_in(4)) return type.set_elem_type(1 + below(16));
    change_list(*type.mutable_shape()->mutable_dim(), [&](auto& dimension) {
      dimension.set_dim_value(one_in(8) ? integer() : below(5));
    });
  }

  void change(proto::TensorProto& tensor) {
    std::string& bytes = *tensor.mutable_raw_data();
    const int64_t count = tensor.dims_size() == 1 ? tensor.dims(0) : 0;
    const auto overwrite = [&](auto value) {
      if (bytes.size() < sizeof value) return;
      std::memcpy(&bytes[below(bytes.size() / sizeof value) * sizeof value], &value, sizeof value);
    };
    if (one_in(3) && count > 0 && count <= std::ssize(bytes)) {
      const int64_t other = below(count + 2);
      bytes.resize(bytes.size() / count * other);
      tensor.set_dims(0, other);
    } else if (one_in(8)) {
      tensor.add_dims(1);
    } else if (tensor.data_type() == proto::TensorProto::FLOAT) {
      overwrite(real());
    } else {
      overwrite(integer());
    }
  }

  void change(proto::NodeProto& node, const proto::GraphProto& graph) {
    if (!one_in(4) && !node.attribute().empty()) {
      change_list(*node.mutable_attribute(), [&](auto& attribute) { change(attribute); });
    } else if (one_in(6)) {
      node.set_op_type(std::string(
          std::next(onnx::operators().begin(), below(onnx::operators().size()))->first));
    } else if (one_in(6)) {
      change_list(*node.mutable_output(),
                  [&](std::string& name) { name = one_in(2) ? "" : "more"; });
    } else {
      const auto& names = pick(graph.node()).input();
      change_list(*node.mutable_input(),
                  [&](std::string& name) { name = names.empty() || one_in(4) ? "" : pick(names); });
    }
  }

  void change(proto::AttributeProto& attribute) {
    using Proto = proto::AttributeProto;
    switch (attribute.type()) {
      case Proto::INT: return attribute.set_i(integer());
      case Proto::FLOAT: return attribute.set_f(real());
      case Proto::INTS:
        return change_list(*attribute.mutable_ints(), [&](int64_t& x) { x = integer(); });
      case Proto::FLOATS:
        return change_list(*attribute.mutable_floats(), [&](float& x) { x = real(); });
      case Proto::TENSOR: return change(*attribute.mutable_t());
      case Proto::GRAPH: return change(*attribute.mutable_g());
      default: return;
    }
  }

  std::mt19937_64& random_;
};

void add_node(proto::GraphProto& graph, const std::string& type,
              const std::vector<std::string>& inputs, const std::string& output,
              const std::string& attribute, const std::vector<int64_t>& values) {
  proto::NodeProto& node = *graph.add_node();
  node.set_op_type(type);
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  node.add_output(output);
  proto::AttributeProto& list = *node.add_attribute();
  list.set_name(attribute);
  list.set_type(proto::AttributeProto::INTS);
  list.mutable_ints()->Assign(values.begin(), values.end());
}

}  // namespace

std::string mutated_model(std::string_view content, std::mt19937_64& random) {
  proto::ModelProto model;
  if (!model.ParseFromString(std::string(content))) return std::string(content);
  do {
    Mutator(random).change(model);
  } while (random() % 3 == 0);
  return model.SerializeAsString();
}

std::string sample_model() {
  proto::ModelProto model;
  model.add_opset_import()->set_version(13);
  proto::GraphProto& graph = *model.mutable_graph();
  proto::ValueInfoProto& input = *graph.add_input();
  input.set_name("x");
  proto::TypeProto::Tensor& type = *input.mutable_type()->mutable_tensor_type();
  type.set_elem_type(proto::TensorProto::FLOAT);
  for (const int64_t extent : {2, 3, 4}) type.mutable_shape()->add_dim()->set_dim_value(extent);
  add_node(graph, "Conv", {"x", "x"}, "filtered", "pads", {1, 2});
  add_node(graph, "MaxPool", {"filtered"}, "pooled", "kernel_shape", {2});
  add_node(graph, "Transpose", {"pooled"}, "turned", "perm", {2, 0, 1});
  add_node(graph, "ReduceMean", {"turned"}, "y", "axes", {-1});
  graph.add_output()->set_name("y");
  return model.SerializeAsString();
}

}  // namespace veritune::fuzz
