#include "fuzz/targets.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <sstream>

#include "cli/io/results.h"
#include "device/pool.h"
#include "graph/text/text.h"
#include "import/import.h"
#include "import/onnx/test_data.h"
#include "onnx-ml.pb.h"
#include "protocol_generated.h"
#include "reference/elementwise.h"
#include "reference/reference.h"
#include "runtime/format/artifact.h"
#include "schedule/schedule.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/os/command.h"
#include "support/os/files.h"
#include "support/text.h"
#include "tensor/io/image.h"
#include "tensor/io/npy.h"
#include "tensor/io/npz.h"

namespace veritune::fuzz {
namespace {

using namespace std::string_literals;

/// A graph that takes more steps than this is parsed, but not evaluated.
constexpr double most_work = 20'000;

/// What we wrote must read back, so here a refusal is a finding too.
template <class Read>
auto read_back(Read read) {
  try {
    return read();
  } catch (const Error& error) {
    throw InternalError("what was written does not read back: {}", error.what());
  }
}

Tensor counting(const TensorType& type) {
  std::vector<double> numbers(element_count(type.shape));
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<double>((i + 1) % 3);
  return reference::cast(Tensor::of(type.shape, numbers), type.dtype);
}

double work_of(const Graph& graph) {
  double work = 0;
  for (const Node& node : graph.nodes()) {
    double steps = 1;
    for (const int64_t extent : concatenate(node.shape(), reduced_extents(node))) {
      steps *= static_cast<double>(std::max<int64_t>(extent, 1));
    }
    if (const auto* loop = node.as<Repeat>()) {
      steps += static_cast<double>(loop->trips) * work_of(*loop->body);
    }
    work += steps;
  }
  return work;
}

void exercise(const Graph& graph) {
  if (!graph.outputs().empty()) {
    const std::string text = print_graph(graph);
    ensure(print_graph(read_back([&] { return parse_graph(text); })) == text,
           "a graph's text parses back to itself");
  }
  if (graph.is_open() || work_of(graph) > most_work) return;
  std::vector<Tensor> inputs;
  for (const Port& port : input_signature(graph)) inputs.push_back(counting(port.type));
  reference::evaluate(graph, inputs, reference::Mode::typed, [](const reference::Evaluated& it) {
    ensure(it.result.type() == it.node().type, "a node's result has its type");
    return it.result;
  });
}

void parse_npy(std::string_view content) {
  const std::string written = encode_npy(decode_npy(content));
  ensure(encode_npy(read_back([&] { return decode_npy(written); })) == written,
         "an array reads back");
}

void parse_npz(std::string_view content) {
  const NamedTensors arrays = decode_npz(content);
  const std::string written = encode_npz(arrays);
  ensure(read_back([&] { return decode_npz(written); }).size() == arrays.size(),
         "an archive reads back");
}

void parse_image(std::string_view content) {
  decode_image(content, {.height = 3, .width = 2, .short_side = 4});
}

void parse_text(std::string_view content) {
  exercise(parse_graph(content));
}

InputShapes small_shapes(const Declarations& inputs) {
  InputShapes shapes;
  for (const Declaration& input : inputs) {
    if (input.is_optional) continue;
    Shape shape;
    for (const Dimension& dimension : input.dimensions.value_or(std::vector<Dimension>(1))) {
      shape.push_back(dimension.extent.value_or(2));
    }
    shapes[input.is_sequence ? input.item_name(0) : input.name] = shape;
    if (input.is_sequence) shapes[input.item_name(1)] = shape;
  }
  return shapes;
}

void parse_onnx(std::string_view content) {
  constexpr size_t most_answers = 8;
  const Model model = Model::parse(content);
  const InputShapes shapes = small_shapes(model.inputs());
  for (std::vector<Tensor> answers; answers.size() < most_answers;) {
    const Imported imported = model.import(shapes, answers);
    const Graph& graph = imported.graph;
    if (!imported.needed_value) return exercise(graph);
    if (work_of(graph) > most_work) return;
    std::map<ValueId, Tensor> known;
    for (const ValueId input : graph.inputs()) known[input] = counting(graph[input].type);
    answers.push_back(reference::evaluate_value(graph, *imported.needed_value, known));
  }
}

void parse_pb(std::string_view content) {
  const Declarations inputs{{.name = "items", .is_sequence = true},
                            {.name = "maybe", .is_optional = true}};
  onnx::stored_name(content, inputs);
  for (const Declaration& input : inputs) onnx::decode_value(content, input);
}

void parse_schedule_text(std::string_view content) {
  const std::optional<Schedule> schedule = parse_schedule(content);
  if (!schedule) throw InputError("it is not a schedule");
  ensure(parse_schedule(to_string(*schedule)) == schedule, "a schedule reads back");
}

/// With the checksum made right, since no mutation would get past it. No code is loaded.
void parse_artifact(std::string_view content) {
  constexpr size_t checksum_at = 16;
  constexpr size_t checked_from = checksum_at + sizeof(uint64_t);
  Pages file(content.size());
  std::ranges::copy(as_bytes(content), file.data());
  if (file.size() >= checked_from) {
    uint64_t version = 0;
    std::memcpy(&version, file.data() + Artifact::magic.size(), sizeof version);
    const uint64_t sum = checksum(file.bytes().subspan(checked_from)) ^ (version < 3 ? 0 : version);
    std::memcpy(file.data() + checksum_at, &sum, sizeof sum);
  }
  for (const auto& artifact : decode_artifacts(std::move(file))) {
    format::to_signature(artifact->model().inputs);
    format::to_signature(artifact->model().outputs);
  }
}

/// Requests carry code, so they are decoded and not obeyed.
void parse_request(std::string_view content) {
  Pages frame(content.size());
  std::ranges::copy(as_bytes(content), frame.data());
  if (!format::decode<protocol::RequestT>(frame.bytes())) throw InputError("it is not a request");
}

void parse_device(std::string_view content) {
  const std::string text = to_string(parse_address(content));
  ensure(read_back([&] { return to_string(parse_address(text)); }) == text,
         "an address reads back");
}

void parse_pools(std::string_view content) {
  ensure(!parse_pool(content, parse_address("pool:phones")).empty(), "a pool has devices");
}

/// One word a line.
void parse_command_line(std::string_view content) {
  std::vector<std::string> words{"veritune"};
  std::istringstream lines{std::string(content)};
  for (std::string word; std::getline(lines, word);) words.emplace_back(word, 0, word.find('\0'));
  std::vector<const char*> pointers;
  for (const std::string& word : words) pointers.push_back(word.c_str());
  const auto arguments = cli::parse_arguments(static_cast<int>(pointers.size()), pointers.data());
  if (!arguments) return;
  ensure(!cli::parse_ranges(arguments->shapes).empty(), "there is a variant");
  ensure(cli::parse_seconds(arguments->duration) >= 0, "a time is not negative");
  ensure(!cli::parse_numbers("--mean", arguments->mean).empty(), "a list has numbers");
}

void parse_runner(std::string_view content) {
  const std::vector<std::string> words = split_words(content);
  const auto escaped = [](const std::string& word) {
    return "''" + join(word, "", [](char it) { return it == 0 ? "\0"s : "\\"s + it; });
  };
  ensure(read_back([&] { return split_words(join(words, " ", escaped)); }) == words,
         "a command's words read back");
}

void parse_labels(std::string_view content) {
  ensure(!cli::parse_labels(content).empty(), "there are labels");
}

std::string sample_npy() {
  return encode_npy(counting({DType::int16, {2, 3}}));
}

std::string sample_npz() {
  return encode_npz(
      {{"a", counting({DType::boolean, {3}})}, {"b/c", counting({DType::float32, {}})}});
}

/// Two grey pixels.
std::string sample_image() {
  return "\211PNG\015\012\032\012\0\0\0\015IH\104R\0\0\0\002\0\0\0\001\010\0\0\0\0\321I\040\126\0\0\0\013I\104\101T\170\234\143\020\370\0\0\001\023\001\001\165\133\146\374\0\0\0\0I\105N\104\256\102\140\202"s;
}

std::string sample_text() {
  return print_graph(Model::parse(sample_model()).graph_for(InputShapes()));
}

std::string sample_open_text() {
  return R"(veritune graph 1
length n0 from 1 to 512 typically 96
%x: float32[2*n0, 3] = input name "x"
%y: float32[((2*n0 + 1)/3)] = reduce add %x[3*i0 + r0, 1] over [n0]
%n: int64[2] = lengths [n0*n0 - 1, 7]
output "y" = %y
output "n" = %n
)";
}

std::string sample_pb() {
  onnx::proto::TensorProto tensor;
  tensor.set_name("x");
  tensor.set_data_type(onnx::proto::TensorProto::INT8);
  tensor.add_dims(1);
  tensor.add_int32_data(-3);
  return tensor.SerializeAsString();
}

std::string sample_schedule() {
  return to_string(Schedule{{1, 7, 64}, {{.lanes = 8, .rows = 6, .merge_rows = true}, {}}, 64, 16});
}

std::string sample_artifact() {
  format::ModelT model;
  model.inputs = {format::make<format::PortT>("x", "float32", Shape{2, 3})};
  model.answer = std::make_shared<format::AnswerT>();
  return std::string(
      as_text(encode_artifacts({std::make_shared<Artifact>(model, Blocks())}).bytes()));
}

std::string sample_request() {
  protocol::TrialT trial;
  trial.entries = {std::make_shared<protocol::EntryT>()};
  trial.entries[0]->code = std::make_shared<format::CodeT>();
  protocol::RequestT request;
  request.command.Set(std::move(trial));
  return std::string(as_text(format::bytes_of(format::encode(request))));
}

std::string sample_command_line() {
  return "bench\nnet.onnx\n--shape\nx=1..8x3\n--shape\nx=2,3\n--shape\ny=\n--time\n1.5m\n"
         "--inputs\nx=a.png\n--resize\n256\n--mean\n0.5, 0.25";
}

std::string sample_runner() {
  return R"(python3 'my runner.py' --in={inputs} "a \"b\"" c\ d {outputs})";
}

std::string sample_device() {
  return "exec:qemu-aarch64 -cpu 'cortex-a76'#Mali #2";
}

std::string sample_pools() {
  return "[phones]\nray = \"auto\"\ndevices = [\"adb://R5C\", 'ssh://me@lab:22#Mali', \"local\"]\n";
}

std::string sample_labels() {
  return "\xef\xbb\xbfone\r\n deux \xc3\xa9\n\n";
}

constexpr auto all = std::to_array<Target>({
    {"address", parse_device, sample_device},
    {"arguments", parse_command_line, sample_command_line},
    {"artifact", parse_artifact, sample_artifact},
    {"extents", parse_text, sample_open_text},
    {"image", parse_image, sample_image},
    {"labels", parse_labels, sample_labels},
    {"npy", parse_npy, sample_npy},
    {"npz", parse_npz, sample_npz},
    {"onnx", parse_onnx, sample_model},
    {"pb", parse_pb, sample_pb},
    {"pool", parse_pools, sample_pools},
    {"request", parse_request, sample_request},
    {"runner", parse_runner, sample_runner},
    {"schedule", parse_schedule_text, sample_schedule},
    {"text", parse_text, sample_text},
});

/// The one that FUZZ_TARGET names.
const Target& chosen() {
  const char* name = std::getenv("FUZZ_TARGET");
  const auto* found = std::ranges::find(all, name != nullptr ? name : "", &Target::name);
  if (found != all.end()) return *found;
  print_diagnostic("set FUZZ_TARGET to one of: " +
                   join(all, " ", [](const Target& it) { return it.name; }) + "\n");
  std::_Exit(2);
}

}  // namespace

std::span<const Target> targets() {
  return all;
}

bool accepts(const Target& target, std::string_view content) {
  const WarningScope silence([](const std::string&) {});
  try {
    target.parse(content);
    return true;
  } catch (const InputError&) {
    return false;
  } catch (const UnsupportedError&) {
    return false;
  }
}

// libFuzzer's entry points. Its own mutator is weak here, since the tests link without it.
extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(char* data, size_t size, size_t room);

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  accepts(chosen(), {data, size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed) {
  std::mt19937_64 random(seed);
  if (random() % 256 == 0) return chosen().sample().copy(data, room);
  if (chosen().name != "onnx" || random() % 4 == 0) return LLVMFuzzerMutate(data, size, room);
  return mutated_model({data, size}, random).copy(data, room);
}

}  // namespace veritune::fuzz
