#include "cli/io/arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "support/text.h"
#include "support/version.h"

namespace veritune::cli {
namespace {

CLI::App* add_plain_command(CLI::App& app, Arguments& to, const std::string& name,
                            const std::string& summary) {
  CLI::App* command = app.add_subcommand(name, summary);
  command->callback([&to, name] { to.command = name; });
  command->add_flag("--json", to.json, "Print one JSON object");
  return command;
}

CLI::App* add_command(CLI::App& app, Arguments& to, const std::string& name,
                      const std::string& summary, const std::string& file_kinds) {
  CLI::App* command = add_plain_command(app, to, name, summary);
  command->add_option("MODEL", to.file, file_kinds)->required();
  command
      ->add_option("--shape", to.shapes,
                   "An input's shape, or a range as in 1..32x1..512; repeat it for several")
      ->type_name("NAME=1x3x224x224 or NAME=1..32x1..512")
      ->allow_extra_args(false);
  return command;
}

CLI::App* add_device(CLI::App* command, Arguments& to) {
  command
      ->add_option("--device", to.device,
                   "ssh://HOST, adb://SERIAL, exec:COMMAND or pool:KEY; and after #, or alone, a "
                   "part of an accelerator's name")
      ->type_name("DEVICE");
  command
      ->add_option("--reconnect", to.reconnect, "How long to wait for a lost device (default: 2m)")
      ->type_name("TIME");
  command->add_option("--threads", to.threads, "Threads (default: one per processor)")
      ->type_name("N");
  command->add_option("--db", to.db, "The record store (default: in the cache folder)")
      ->type_name("FILE");
  return command;
}

CLI::App* add_compiling(CLI::App* command, Arguments& to) {
  command
      ->add_option("--target", to.target,
                   "What to generate code for: cpu (default), opencl, cuda or vulkan")
      ->type_name("TARGET");
  add_device(command, to);
  command->add_flag("--strict", to.strict, "Make a fallback an error");
  command->add_flag("--no-winograd", to.no_winograd, "Compute every convolution directly");
  command->add_flag("--reproducible", to.reproducible,
                    "Give the same bits with any threads, schedules and processor");
  command
      ->add_option("--reproducers", to.reproducers,
                   "Where each miscompile gets a folder (default: beside the store)")
      ->type_name("FOLDER");
  command
      ->add_option("--shrink", to.shrink, "How long to shrink miscompiles, in all (default: 60s)")
      ->type_name("TIME");
  command
      ->add_option("--time-limit", to.time_limit,
                   "After which a small kernel counts as hanging (default: 5s)")
      ->type_name("TIME");
  command->add_option("--dump-ir", to.dump_ir, "Write the IR after each pass there")
      ->type_name("FOLDER");
  return command;
}

void add_inputs(CLI::App* command, Arguments& to, const std::string& summary) {
  CLI::Option* inputs =
      command
          ->add_option("--inputs", to.inputs,
                       summary + ": .npz, .npy, .pb, PNG, JPEG or a test-data folder")
          ->type_name("[NAME=]PATH")
          ->allow_extra_args(false);
  command
      ->add_option("--resize", to.resize, "Scale an image's short side to N, then crop its centre")
      ->type_name("N")
      ->needs(inputs);
  command->add_option("--mean", to.mean, "Subtract it from an image, which is scaled to 0..1")
      ->type_name("R,G,B|imagenet")
      ->needs(inputs);
  command->add_option("--std", to.deviation, "Then divide by it")
      ->type_name("R,G,B|imagenet")
      ->needs(inputs);
}

void add_report(CLI::App* command, Arguments& to) {
  command->add_option("--report", to.report, "Also write a page with charts")
      ->type_name("FILE.html");
}

CLI::Option* add_runner(CLI::App* command, Arguments& to) {
  add_inputs(command, to, "The inputs");
  CLI::Option* runner = command->add_option(
      "--runner", to.runners,
      "a target, onnxruntime, openvino, tvm, or 'PROGRAM {model} {inputs} {outputs}'");
  command
      ->add_option("--runner-limit", to.runner_limit,
                   "After which a runner counts as hanging (default: 5m)")
      ->type_name("TIME");
  add_device(command, to);
  return runner->type_name("[LABEL=]RUNNER")->allow_extra_args(false);
}

void add_diagnosing(CLI::App& app, Arguments& to, const std::string& model) {
  CLI::App* diagnose =
      add_command(app, to, "diagnose", "Say which result is wrong, where and why", model);
  diagnose->add_option("--result", to.results, "Outputs, and any intermediate tensors, by name")
      ->type_name("LABEL=FILE.npz");
  add_runner(diagnose, to);
  add_report(diagnose, to);

  CLI::App* reduce = add_command(
      app, to, "reduce", "Shrink a model to a runner's fault, or with no runner to a hazard",
      "An ONNX file");
  add_runner(reduce, to);
  reduce->add_option("--calls", to.calls, "The most runs (default: 200)")->type_name("N");
  reduce->add_option("-o,--output", to.output, "For the small model and its report")
      ->type_name("FOLDER")
      ->required();
}

void add_judge(CLI::App& app, Arguments& to) {
  CLI::App* command = add_command(app, to, "judge", "Say whether a kernel computes a model",
                                  "The reference: an ONNX file, or a graph's text form");
  command->add_option("KERNEL", to.kernel, "'PROGRAM {inputs} {outputs}', or a runner's name")
      ->required();
  command->add_option("--inputs", to.inputs, "Examples, by name")
      ->type_name("FILE.npz")
      ->expected(1);
  command
      ->add_option("--domain", to.domains,
                   "The values that the kernel takes; repeat it for several")
      ->type_name("NAME=0..1, NAME=example, NAME=finite or finite")
      ->allow_extra_args(false);
  command->add_option("--seed", to.seed, "Draw other probes")
      ->check(CLI::NonNegativeNumber)
      ->type_name("N");
  command
      ->add_option("--runner-limit", to.runner_limit,
                   "After which a run counts as hanging (default: 5m)")
      ->type_name("TIME");
  command->add_option("--script", to.script, "Write a script that reproduces a failure")
      ->type_name("FILE.py");
}

void add_generate(CLI::App& app, Arguments& to) {
  CLI::App* command =
      add_plain_command(app, to, "generate", "Let a language model answer a prompt");
  command->add_option("FOLDER", to.file, "With an ONNX decoder and its tokenizer")->required();
  command->add_option("PROMPT", to.prompt, "A user's message")->required();
  command->add_option("--system", to.system, "The system message")->type_name("TEXT");
  command->add_flag("--raw", to.raw, "Continue the prompt, with no chat template");
  command->add_option("--max-tokens", to.max_tokens, "The most to generate (default: 256)")
      ->type_name("N");
  command
      ->add_option("--temperature", to.temperature,
                   "Sample at this one (default: 0, the likeliest token)")
      ->type_name("T");
  command->add_option("--top-k", to.top_k, "Sample among the N likeliest tokens")->type_name("N");
  command->add_option("--top-p", to.top_p, "And among those that make up this share")
      ->type_name("P");
  command->add_option("--seed", to.seed, "Make sampling repeatable")
      ->check(CLI::NonNegativeNumber)
      ->type_name("N");
  command->add_option("--threads", to.threads, "Threads (default: one per processor)")
      ->type_name("N");
}

void add_commands(CLI::App& app, Arguments& to) {
  const std::string model = "An ONNX file, or a graph's text form";
  const std::string either = "An ONNX file, a graph's text form, or a .vtm artifact";
  const auto add = [&](const std::string& name, const std::string& summary,
                       const std::string& kinds) {
    return add_compiling(add_command(app, to, name, summary, kinds), to);
  };

  CLI::App* tune = add("tune", "Search for faster, checked kernels", model);
  tune->add_option("--budget", to.budget, "How long to tune, such as 90s or 5m (default: 60s)")
      ->type_name("TIME");
  tune->add_option("--trials", to.trials, "How many schedules to try")->type_name("N");
  tune->add_option("--seed", to.seed, "Seed the search")
      ->check(CLI::NonNegativeNumber)
      ->type_name("N");
  tune->add_option("-o,--output", to.output, "Also write the tuned model")->type_name("OUT.vtm");

  const std::string sample = "Sample inputs, for shapes that depend on them";
  add_inputs(tune, to, sample);
  add_report(tune, to);
  CLI::App* compile = add("compile", "Compile with the best records, else defaults", model);
  add_inputs(compile, to, sample);
  compile->add_option("--triple", to.triple, "Cross-compile, such as for aarch64-linux-android")
      ->type_name("TRIPLE");
  compile->add_option("--cpu", to.cpu, "For this processor (default: any of the triple's)")
      ->type_name("NAME");
  compile->add_option("-o,--output", to.output, "The artifact to write")
      ->type_name("OUT.vtm")
      ->required();

  CLI::App* run = add("run", "Run a model on arrays or images", either);
  add_inputs(run, to, "The inputs");
  run->add_option("--top", to.top, "List the N best classes of each row (default with --labels: 5)")
      ->type_name("N");
  run->add_option("--seed", to.seed, "Make a model's random numbers repeatable")
      ->check(CLI::NonNegativeNumber)
      ->type_name("N");
  run->add_option("--labels", to.labels, "The names of the classes, one a line")->type_name("FILE");
  run->add_option("-o,--output", to.output, "Write the outputs, by name")->type_name("OUT.npz");

  add_generate(app, to);

  CLI::App* bench = add("bench", "Measure latency, with a table per kernel", either);
  add_inputs(bench, to, "The inputs, instead of generated ones");
  bench->add_option("--time", to.duration, "How long to measure (default: 1s)")->type_name("TIME");

  add_inputs(add("check", "Check each kernel afresh, then the whole model", either), to,
             "Judge the whole model on these inputs");

  add_diagnosing(app, to, model);
  add_judge(app, to);

  CLI::App* inspect =
      add_command(app, to, "inspect", "Describe a model, an artifact or a record store",
                  "A model, a .vtm artifact or a record store");
  add_inputs(inspect, to, sample);
  inspect->add_flag("--graph", to.graph, "Print a model's text form, weights included");

  CLI::App* devices = add_plain_command(app, to, "devices",
                                        "List the devices, their drivers and their measured peaks");
  devices->add_option("--threads", to.threads, "Threads of the CPU (default: one per processor)")
      ->type_name("N");
  devices->add_option("--device", to.device, "Those of another machine")->type_name("DEVICE");
  add_plain_command(app, to, "agent",
                    "Upload a device's agent, and print the command that starts it")
      ->add_option("--device", to.device, "ssh://HOST, adb://SERIAL or exec:COMMAND")
      ->type_name("DEVICE");
  add_plain_command(app, to, "operators", "List the ONNX operators that can be compiled");
}

std::pair<std::string, std::vector<Extent::Bounds>> parse_shape(const std::string& text) {
  const auto malformed = [&] {
    return InputError("--shape {} is not of the form NAME=1x3x224x224", quote(text));
  };
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw malformed();
  std::vector<Extent::Bounds> shape;
  Shape least;
  const char* end = text.data() + text.size();
  for (const char* next = text.ends_with('=') ? end : &text[equals]; next != end;) {
    auto parsed = std::from_chars(next + 1, end, least.emplace_back());
    Extent::Bounds& range = shape.emplace_back(Extent::Bounds{least.back(), least.back()});
    if (parsed.ec == std::errc() && std::string_view(parsed.ptr, end).starts_with("..")) {
      parsed = std::from_chars(parsed.ptr + 2, end, range.high);
      if (parsed.ec == std::errc()) require_valid(range);
    }
    const auto [after, error] = parsed;
    if (error != std::errc() || (after != end && *after != 'x' && *after != ',')) {
      throw malformed();
    }
    next = after;
  }
  validate_shape(least);
  return {text.substr(0, equals), shape};
}

}  // namespace

std::optional<Arguments> parse_arguments(int count, const char* const* words) {
  Arguments arguments;
  CLI::App app("An auto-tuning tensor compiler that checks every kernel before it is trusted.",
               "veritune");
  app.set_version_flag("--version", fmt::format("veritune {}", version));
  app.require_subcommand(0, 1);
  add_commands(app, arguments);
  if (count > 1 && words[1][0] != '-') {
    const auto commands = app.get_subcommands([](const CLI::App*) { return true; });
    if (std::ranges::count(commands, words[1], &CLI::App::get_name) == 0) {
      throw InputError(
          "unknown command {}; the commands are {}", quote(words[1]),
          join(commands, ", ", [](const CLI::App* command) { return command->get_name(); }));
    }
  }
  if (std::count(words, words + count, std::string_view()) > 0) {
    throw InputError("an argument is empty");
  }
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see veritune --help", error.what());
  }
  if (arguments.command.empty()) throw InputError("no command was given\n\n{}", app.help());
  if (arguments.command == "reduce" && arguments.runners.size() > 1) {
    throw InputError("reduce takes one --runner");
  }
  if (arguments.top.value_or(1) < 1) throw InputError("--top must be at least 1");
  if (arguments.resize.value_or(1) < 1) throw InputError("--resize must be at least 1");
  return arguments;
}

double parse_seconds(const std::string& text, Zero zero) {
  static const std::map<std::string, double> units{{"", 1},   {"ms", 1e-3}, {"s", 1},
                                                   {"m", 60}, {"min", 60},  {"h", 3600}};
  double number = -1;
  const char* end = text.data() + text.size();
  const auto unit = units.find({std::from_chars(text.data(), end, number).ptr, end});
  if (unit == units.end() || !(zero == Zero::allowed ? number >= 0 : number > 0) ||
      !std::isfinite(number)) {
    throw InputError("{} is not a positive time such as 90s, 5m or 1h", quote(text));
  }
  return number * unit->second;
}

std::vector<InputShapes> parse_shapes(const std::vector<std::string>& texts) {
  std::vector<InputShapes> variants;
  for (const InputRanges& ranges : parse_ranges(texts)) {
    const std::optional<InputShapes> shapes = as_shapes(ranges);
    if (!shapes) {
      throw InputError("only compile, tune and check take a model with a range of shapes");
    }
    variants.push_back(*shapes);
  }
  return variants;
}

std::vector<InputRanges> parse_ranges(const std::vector<std::string>& texts) {
  std::map<std::string, std::vector<std::vector<Extent::Bounds>>> named;
  for (const std::string& text : texts) {
    auto [name, shape] = parse_shape(text);
    named[name].push_back(std::move(shape));
  }
  const auto most =
      std::ranges::max_element(named, {}, [](const auto& input) { return input.second.size(); });
  std::vector<InputRanges> variants(named.empty() ? 1 : most->second.size());
  for (const auto& [name, shapes] : named) {
    if (shapes.size() != 1 && shapes.size() != variants.size()) {
      throw InputError(
          "--shape gives {} shapes for {} and {} for {}; give each input one, or as many as the "
          "others",
          variants.size(), quote(most->first), shapes.size(), quote(name));
    }
    for (size_t variant = 0; variant < variants.size(); ++variant) {
      variants[variant][name] = shapes[variant % shapes.size()];
    }
  }
  return variants;
}

std::vector<double> parse_numbers(std::string_view option, const std::string& text) {
  std::vector<double> numbers;
  const char* end = text.data() + text.size();
  for (const char* next = text.data();; ++next) {
    next = std::find_if(next, end, [](char character) { return character != ' '; });
    const auto [after, error] = std::from_chars(next, end, numbers.emplace_back());
    if (error != std::errc() || (after != end && *after != ',') || !std::isfinite(numbers.back())) {
      throw InputError("{} {} is not a list of numbers such as 0.485,0.456,0.406", option,
                       quote(text));
    }
    if (after == end) return numbers;
    next = after;
  }
}

}  // namespace veritune::cli
