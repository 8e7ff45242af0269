#include "runtime/carried_tensors.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "probe/data.h"
#include "support/sequences.h"
#include "support/text.h"

namespace veritune {
namespace {

Tensor with_axis_moved(const Tensor& tensor, size_t from, size_t to) {
  if (from == to) return Tensor::from_bytes(tensor.type(), tensor.bytes());
  probe::Packing packing{tensor.shape(), dense_strides(tensor.shape())};
  for (Shape* numbers : {&packing.extents, &packing.strides}) {
    move_element(*numbers, from, to);
  }
  Tensor result({tensor.dtype(), packing.extents});
  probe::pack(tensor.dtype(), tensor.bytes(), packing, result.bytes());
  return result;
}

/// A copy of the caller's tensor, as it is held.
Tensor as_held(const format::CarryT& carry, const Tensor& given) {
  if (carry.axis < 0) return Tensor::from_bytes(given.type(), given.bytes());
  Shape shape = given.shape();
  move_element(shape, carry.axis, 0);
  const auto fits = [](int64_t own, int64_t wanted) { return wanted <= 0 || own == wanted; };
  if (!std::ranges::equal(shape, carry.start, fits)) {
    throw InputError("input {} has shape {}, which the model does not take", quote(carry.input),
                     to_string(given.shape()));
  }
  return with_axis_moved(given, carry.axis, 0);
}

Tensor zeros_for(const format::CarryT& carry, const NamedTensors& inputs) {
  const std::optional<DType> dtype = dtype_named(carry.dtype);
  if (!dtype || std::ranges::count(carry.start, unknown_extent) > 0) {
    throw InputError("the model does not say what shape {} starts with; give it to the first run",
                     quote(carry.input));
  }
  const auto batched =
      std::ranges::find_if(inputs, [](const auto& it) { return it.second.shape().size() > 1; });
  Shape shape = carry.start;
  for (int64_t& extent : shape) {
    if (extent >= 0) continue;
    const int64_t axis = batch_along(0) - extent;
    const bool is_given = batched != inputs.end() && axis < std::ssize(batched->second.shape());
    extent = is_given ? batched->second.shape()[axis] : 1;
  }
  validate_shape(shape);
  return Tensor::filled({*dtype, shape}, 0);
}

/// Merged exports give a batch of none for the keys of cross-attention, which stay as they are.
bool is_placeholder(const Tensor& output, const Tensor& held) {
  const Shape& shape = output.shape();
  return held.size() > 0 && shape.size() > 2 && shape[0] > 0 && shape[1] == 0;
}

bool starts_with(const Tensor& whole, const Tensor& start) {
  return start.size() == 0 || whole.address() == start.address() ||
         (whole.bytes().size() >= start.bytes().size() &&
          std::memcmp(whole.address(), start.address(), start.bytes().size()) == 0);
}

/// Pages that nothing has written take no memory.
std::shared_ptr<const Pages> room_for(size_t size) {
  constexpr size_t least_room = size_t{1} << 20;
  return std::make_shared<Pages>(std::max(4 * size, least_room));
}

}  // namespace

bool is_carried(const Carries& carries, const std::string& name, bool is_input) {
  return std::ranges::any_of(
      carries, [&](const auto& it) { return (is_input ? it->input : it->output) == name; });
}

void require_no_state(const Carries& carries) {
  if (!carries.empty()) {
    throw InputError("the artifact was saved from a state, and runs only in one");
  }
}

/// A run holds what it started from until it ends, so one that moved all tensors would need twice
/// their memory. Here they move one by one, well before they have to.
void CarriedTensors::make_room() {
  for (auto& [name, held] : contents_) {
    const std::span<std::byte> bytes = held.tensor.bytes();
    if (!held.room || 2 * bytes.size() <= held.room->size()) continue;
    const std::shared_ptr<const Pages> room = room_for(bytes.size());
    std::ranges::copy(bytes, room->data());
    held.tensor = Tensor::borrow(held.tensor.type(), room->data(), room);
    held.room = room;
  }
}

CarriedTensors::Contents CarriedTensors::contents_for(NamedTensors& inputs) const {
  Contents contents = contents_;
  for (const auto& carry : carries_) {
    if (carry->axis >= std::ssize(carry->start)) throw InputError("the artifact is damaged");
    if (const auto given = inputs.extract(carry->input)) {
      contents[carry->output] = {as_held(*carry, given.mapped())};
    }
  }
  for (const auto& carry : carries_) {
    if (contents.contains(carry->output)) continue;
    const auto earlier = forgotten_.find(carry->output);
    contents[carry->output] = {zeros_for(*carry, inputs),
                               earlier != forgotten_.end() ? earlier->second.room : nullptr};
  }
  for (const auto& carry : carries_) inputs[carry->input] = contents[carry->output].tensor;
  return contents;
}

CarriedTensors::Outputs CarriedTensors::run(NamedTensors inputs, const Step& step) {
  for (const auto& [name, tensor] : inputs) {
    if (tensor.home() != nullptr) {
      throw InputError("input {} is on a GPU, and a state takes only the CPU's memory",
                       quote(name));
    }
  }
  const std::scoped_lock lock(mutex_);
  make_room();
  Contents contents = contents_for(inputs);
  const auto place = [&](const Port& output, const Tensor& input) {
    const auto found = contents.find(output.name);
    if (found == contents.end() || found->second.tensor.address() != input.address()) {
      return Tensor(output.type);
    }
    std::shared_ptr<const Pages>& room = found->second.room;
    const auto size = static_cast<size_t>(output.type.byte_count());
    if (!room || room->size() < size) room = room_for(size);
    return Tensor::borrow(output.type, room->data(), room);
  };
  const auto grows = [&](const std::string& name) {
    return std::ranges::any_of(carries_,
                               [&](const auto& it) { return it->output == name && it->axis > 0; });
  };
  std::set<std::string> grown;
  Outputs others;
  for (auto& [name, tensor] : step(std::move(inputs), place)) {
    const auto found = contents.find(name);
    if (found == contents.end()) {
      others.emplace_back(std::move(name), std::move(tensor));
      continue;
    }
    Held& held = found->second;
    if (is_placeholder(tensor, held.tensor) && grows(name)) continue;
    if (tensor.size() > held.tensor.size()) {
      grown.insert(name);
      // Only a model that extends its input is sure to. Else the next run tells.
      held.may_have_lost =
          held.tensor.size() == 0 && !(held.room && held.room->data() == tensor.address());
    }
    held.was_rewritten = held.was_rewritten || !starts_with(tensor, held.tensor);
    if (held.room && held.room->data() != tensor.address()) held.room.reset();
    held.tensor = std::move(tensor);
  }
  for (auto& [name, held] : contents) {
    if (!grown.empty()) held.has_grown = grown.contains(name);
  }
  contents_ = std::move(contents);
  forgotten_.clear();
  return others;
}

int64_t CarriedTensors::length() const {
  const std::scoped_lock lock(mutex_);
  for (const auto& carry : carries_) {
    const auto found = contents_.find(carry->output);
    if (carry->axis >= 0 && found != contents_.end() && found->second.has_grown) {
      return found->second.tensor.shape().at(0);
    }
  }
  return 0;
}

void CarriedTensors::truncate(int64_t length) {
  const std::scoped_lock lock(mutex_);
  if (contents_.empty() && length == 0) return;
  std::vector<Held*> grown;
  for (const auto& carry : carries_) {
    const auto found = contents_.find(carry->output);
    if (found == contents_.end()) continue;
    Held& held = found->second;
    if (held.was_rewritten || (held.has_grown && (carry->axis < 0 || held.may_have_lost))) {
      throw InputError("{} is not known to just grow, so its past is lost; reset the state",
                       quote(carry->input));
    }
    if (held.has_grown) grown.push_back(&held);
  }
  const int64_t present = grown.empty() ? 0 : grown[0]->tensor.shape().at(0);
  if (std::ranges::any_of(grown, [&](Held* it) { return it->tensor.shape().at(0) != present; })) {
    throw InputError("the state's tensors differ in length, so it cannot be truncated");
  }
  if (length < 0 || length > present) {
    throw InputError("a state of length {} cannot be truncated to {}", present, length);
  }
  for (Held* held : grown) {
    TensorType type = held->tensor.type();
    type.shape[0] = length;
    const std::shared_ptr<const void> owner =
        held->room ? held->room
                   : std::shared_ptr<const void>(std::make_shared<Tensor>(held->tensor));
    held->tensor = Tensor::borrow(type, held->tensor.address(), owner);
  }
}

void CarriedTensors::reset() {
  const std::scoped_lock lock(mutex_);
  if (!contents_.empty()) forgotten_ = std::exchange(contents_, {});
}

NamedTensors CarriedTensors::tensors() const {
  const std::scoped_lock lock(mutex_);
  NamedTensors all;
  for (const auto& carry : carries_) {
    const auto found = contents_.find(carry->output);
    if (found == contents_.end()) continue;
    all[carry->input] = with_axis_moved(found->second.tensor, 0, std::max(carry->axis, 0));
  }
  return all;
}

NamedTensors CarriedTensors::first_tensors() const {
  NamedTensors all;
  for (const auto& carry : carries_) {
    all[carry->input] = with_axis_moved(zeros_for(*carry, {}), 0, std::max(carry->axis, 0));
  }
  return all;
}

}  // namespace veritune
