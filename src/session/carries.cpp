#include "session/carries.h"

#include <algorithm>
#include <array>

#include "support/sequences.h"
#include "support/text.h"

namespace veritune {
namespace {

/// The names that exporters give to the input which an output feeds.
std::vector<std::string> usual_inputs(const std::string& output) {
  using Change = std::pair<std::string_view, std::string_view>;
  constexpr std::array<Change, 5> starts{{{"present", "past_key_values"},
                                          {"present", "past"},
                                          {"new_", ""},
                                          {"next_", ""},
                                          {"out_", "in_"}}};
  constexpr std::array<Change, 4> ends{{{"_out", "_in"}, {"_out", ""}, {"N", ""}, {"n", ""}}};
  std::vector<std::string> names;
  for (const auto& [from, to] : starts) {
    if (output.starts_with(from)) names.push_back(std::string(to) + output.substr(from.size()));
  }
  for (const auto& [from, to] : ends) {
    // A bare "n" is the end of too many words.
    if (output.ends_with(from) && (from != "n" || output.size() == 2)) {
      names.push_back(output.substr(0, output.size() - from.size()) + std::string(to));
    }
  }
  return names;
}

std::map<std::string, std::string> usual_pairs(const Interface& interface) {
  std::map<std::string, std::string> pairs;
  for (const Declaration& output : interface.outputs) {
    for (const std::string& name : usual_inputs(output.name)) {
      if (std::ranges::count(interface.inputs, name, &Declaration::name) > 0) {
        pairs.emplace(output.name, name);
      }
    }
  }
  if (pairs.empty()) {
    throw InputError(
        "no output has a name such as \"present.0.key\" or \"new_state\"; say which input each "
        "carried output feeds");
  }
  return pairs;
}

Declaration& port_named(Declarations& ports, const std::string& name, std::string_view role) {
  const auto found = std::ranges::find(ports, name, &Declaration::name);
  if (found == ports.end()) throw InputError("the model has no {} {}", role, quote(name));
  if (found->is_sequence || found->coding != nullptr) {
    throw UnsupportedError("{} {} is no tensor of NumPy's numbers, as a state needs", role,
                           quote(name));
  }
  return *found;
}

/// An open axis that is named as the past, or else the one where a cache has its tokens.
std::optional<size_t> growing_axis(const std::string& name, const std::vector<Dimension>& input,
                                   const Declaration& output) {
  const bool is_alike = output.dimensions && output.dimensions->size() == input.size();
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const std::string& own = input[axis].name;
    const bool is_added_to =
        is_alike && !own.empty() && (*output.dimensions)[axis].name.find('+') != std::string::npos;
    if (!input[axis].extent && (own.starts_with("past") || is_added_to)) return axis;
  }
  const bool is_cache = name.starts_with("past") && input.size() > 2 && !input.end()[-2].extent;
  return is_cache ? std::optional(input.size() - 2) : std::nullopt;
}

/// A name says which of the `lead`'s axes is the batch. Without any, it is the first of both.
Shape start_of(const std::vector<Dimension>& dimensions, std::optional<size_t> grown,
               const std::vector<Dimension>& lead) {
  Shape start;
  for (const Dimension& dimension : dimensions) {
    const auto twin = std::ranges::find(lead, dimension.name, &Dimension::name);
    const bool is_first = std::ranges::none_of(start, [](int64_t it) { return it < 0; });
    int64_t open = unknown_extent;
    if (!dimension.name.empty() && twin != lead.end()) open = batch_along(twin - lead.begin());
    if (dimension.name.empty() && is_first && start.size() < 2 &&
        (lead.empty() || lead[0].name.empty())) {
      open = batch_along(0);
    }
    start.push_back(dimension.extent.value_or(start.size() == grown ? 0 : open));
  }
  return start;
}

/// Those of the first input, by name, that has several axes and is not carried.
std::vector<Dimension> leading_dimensions(const Declarations& inputs,
                                          const std::map<std::string, std::string>& pairs) {
  std::map<std::string, std::vector<Dimension>> candidates;
  for (const Declaration& input : inputs) {
    if (input.dimensions && input.dimensions->size() > 1 && !input.is_optional) {
      candidates[input.name] = *input.dimensions;
    }
  }
  for (const auto& [output, input] : pairs) candidates.erase(input);
  return candidates.empty() ? std::vector<Dimension>() : candidates.begin()->second;
}

/// Some exports leave the size of a head open. What they make of an empty past tells it.
void find_unknown_extents(const Model& model, const Carries& carries) {
  const auto has_unknowns = [](const auto& it) {
    return std::ranges::count(it->start, unknown_extent) > 0;
  };
  if (std::ranges::none_of(carries, has_unknowns)) return;
  InputShapes shapes;
  for (const Declaration& input : model.inputs()) {
    if (input.is_optional || !input.dimensions) continue;
    for (const Dimension& it : *input.dimensions) {
      shapes[input.name].push_back(it.extent.value_or(1));
    }
  }
  for (const auto& carry : carries) {
    Shape& shape = shapes[carry->input] = carry->start;
    std::ranges::replace(shape, unknown_extent, 0);
    std::ranges::replace_if(shape, [](int64_t it) { return it < 0; }, 1);
  }
  Signature outputs;
  try {
    outputs = output_signature(model.import(shapes).graph);
  } catch (const Error&) {
    return;  // the first run then asks for the tensors
  }
  for (const auto& carry : carries) {
    const auto found = std::ranges::find(outputs, carry->output, &Port::name);
    if (found == outputs.end() || found->type.shape.size() != carry->start.size()) continue;
    for (size_t axis = 0; axis < carry->start.size(); ++axis) {
      const int64_t extent = found->type.shape[axis];
      if (carry->start[axis] == unknown_extent && extent > 1) carry->start[axis] = extent;
    }
  }
}

std::shared_ptr<format::CarryT> carry_between(const Declaration& output, const Declaration& input,
                                              const std::vector<Dimension>& lead) {
  if (output.dtype && input.dtype && output.dtype != input.dtype) {
    throw InputError("output {} is {}, but input {} is {}", quote(output.name),
                     name_of(*output.dtype), quote(input.name), name_of(*input.dtype));
  }
  auto carry = format::make<format::CarryT>(output.name, input.name,
                                            std::string(input.dtype ? name_of(*input.dtype) : ""),
                                            Shape{unknown_extent});
  if (!input.dimensions) return carry;
  const std::optional<size_t> axis = growing_axis(input.name, *input.dimensions, output);
  carry->start = start_of(*input.dimensions, axis, lead);
  carry->axis = axis ? static_cast<int32_t>(*axis) : -1;
  return carry;
}

}  // namespace

Interface with_carries(Interface plain, const Model* model,
                       std::map<std::string, std::string> pairs,
                       const std::set<std::string>& last) {
  if (model == nullptr && (!last.empty() || (!plain.carries.empty() && !pairs.empty()))) {
    throw InputError("an artifact's outputs, and what it carries, were fixed when it was saved");
  }
  if (!plain.carries.empty()) return plain;
  if (pairs.empty()) pairs = usual_pairs(plain);
  const std::vector<Dimension> lead = leading_dimensions(plain.inputs, pairs);
  for (const auto& [output, input] : pairs) {
    if (is_carried(plain.carries, input, true)) {
      throw InputError("two outputs feed {}", quote(input));
    }
    plain.carries.push_back(carry_between(port_named(plain.outputs, output, "output"),
                                          port_named(plain.inputs, input, "input"), lead));
  }
  for (const std::string& name : last) {
    if (pairs.contains(name)) {
      throw InputError("{} is carried, and so is needed whole", quote(name));
    }
    port_named(plain.outputs, name, "output").keeps_last = true;
  }
  if (model != nullptr) find_unknown_extents(*model, plain.carries);
  for (const auto& carry : plain.carries) {
    if (model == nullptr) carry->axis = -1;
    if (carry->axis < 0) continue;
    move_element(carry->start, carry->axis, 0);
    for (Declaration* port : {&port_named(plain.outputs, carry->output, "output"),
                              &port_named(plain.inputs, carry->input, "input")}) {
      port->grown_axis = carry->axis;
      if (port->dimensions) move_element(*port->dimensions, carry->axis, 0);
    }
  }
  return plain;
}

}  // namespace veritune
