#include <algorithm>

#include "diagnose/reduce/shrink.h"
#include "reference/indexing.h"

namespace veritune::diagnose {
namespace {

/// One way to cut an extent down. Which of them gives a valid model, an import tells for free.
struct Move {
  enum class Reach : uint8_t {
    everywhere,  ///< every axis, shape and attribute with that extent
    multiples,   ///< and their multiples too, as a width is of its heads
    axis,        ///< one axis of every tensor, counted from the end
    one_axis,    ///< of one tensor
  };

  int64_t extent;
  Reach reach;
  size_t axis = 0;
  std::string tensor = {};

  auto operator<=>(const Move&) const = default;
};

bool holds_sizes(const Tensor& weight) {
  return weight.dtype() == DType::int64 && weight.shape().size() <= 1 &&
         weight.size() <= int64_t{max_rank};
}

std::set<Move> moves_in(const Submodel& submodel) {
  std::set<Move> moves;
  for (const NamedTensors* tensors : {&submodel.inputs, &submodel.weights}) {
    for (const auto& [name, tensor] : *tensors) {
      const bool is_shape = tensors == &submodel.weights && holds_sizes(tensor);
      for (int64_t i = 0; is_shape && i < tensor.size(); ++i) {
        const auto size = tensor.element(i).as<int64_t>();
        if (size > 1 && size <= max_elements) moves.insert({size, Move::Reach::multiples});
      }
      const Shape& shape = tensor.shape();
      for (size_t axis = 0; !is_shape && axis < shape.size(); ++axis) {
        if (shape[axis] < 2) continue;
        moves.insert({{shape[axis], Move::Reach::everywhere},
                      {shape[axis], Move::Reach::multiples},
                      {shape[axis], Move::Reach::axis, shape.size() - axis},
                      {shape[axis], Move::Reach::one_axis, shape.size() - axis, name}});
      }
    }
  }
  return moves;
}

/// Where the fault lies along an axis of that extent, as far as the bad output tells.
int64_t focus_on(const Shape& shape, size_t axis, const Reading* bad) {
  if (bad == nullptr || bad->pattern.worst.size() != bad->shape.size()) return 0;
  const Shape& worst = bad->pattern.worst;
  const bool is_aligned = shape.size() == worst.size();
  if (is_aligned && bad->shape[axis] == shape[axis]) return worst[axis];
  const auto same = std::ranges::find(bad->shape, shape[axis]);
  if (same != bad->shape.end()) return worst[same - bad->shape.begin()];
  return is_aligned ? worst[axis] * shape[axis] / bad->shape[axis] : 0;
}

Submodel shrunk(Submodel submodel, const Move& move, int64_t size, const Reading* focus) {
  const auto resized = [&](int64_t extent) {
    const bool is_multiple = move.reach == Move::Reach::multiples && extent > 0 &&
                             extent <= max_elements && extent % move.extent == 0;
    return is_multiple || extent == move.extent ? extent / move.extent * size : extent;
  };
  const bool is_general = move.reach <= Move::Reach::multiples;
  for (NamedTensors* tensors : {&submodel.inputs, &submodel.weights}) {
    for (auto& [name, tensor] : *tensors) {
      if (tensors == &submodel.weights && holds_sizes(tensor)) {
        Shape sizes(tensor.elements<int64_t>().begin(), tensor.elements<int64_t>().end());
        if (is_general) std::ranges::transform(sizes, sizes.begin(), resized);
        tensor = Tensor::of(tensor.shape(), sizes);
        continue;
      }
      Shape shape = tensor.shape();
      Access access = identity_access(shape.size());
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        const bool is_named = move.reach != Move::Reach::one_axis || name == move.tensor;
        if (!is_general && (shape.size() - axis != move.axis || !is_named)) continue;
        shape[axis] = resized(shape[axis]);
        access[axis] += std::clamp(focus_on(tensor.shape(), axis, focus) - shape[axis] / 2,
                                   int64_t{0}, tensor.shape()[axis] - shape[axis]);
      }
      tensor = reference::gather(tensor, access, shape);
    }
  }
  for (Step& step : submodel.steps) step = is_general ? with_sizes(step, resized) : step;
  return submodel;
}

/// Small ones, powers of two, and those that keep a vector's tail.
Shape sizes_below(int64_t extent) {
  std::set<int64_t> sizes{1, 2, 3, extent % 4 + 4, extent % 8 + 8, extent % 16 + 16};
  for (int64_t size = 4; size < extent; size *= 2) sizes.insert(size);
  return {sizes.begin(), sizes.lower_bound(extent)};
}

bool is_valid(const Submodel& submodel) {
  try {
    submodel.model();
    return true;
  } catch (const InputError&) {
    return false;
  } catch (const UnsupportedError&) {
    return false;
  }
}

bool attempt_size(FaultReducer& reducer, const Submodel& base, const Move& move, int64_t size,
                  const Reading* focus) {
  return reducer.attempt(shrunk(base, move, size, focus)) ||
         reducer.attempt(shrunk(base, move, size, nullptr));
}

/// The least size comes first, since most faults do not care. After it, this bisects.
void attempt_move(FaultReducer& reducer, const Move& move) {
  const Submodel base = reducer.best();
  const Judgement judgement = reducer.outcome().judgement;
  Shape sizes = sizes_below(move.extent);
  std::erase_if(sizes, [&](int64_t size) { return !is_valid(shrunk(base, move, size, nullptr)); });
  for (size_t low = 0, high = sizes.size(), next = 0; low < high; next = (low + high) / 2) {
    if (attempt_size(reducer, base, move, sizes[next], judgement.first_bad_output())) {
      high = next;
    } else {
      low = next + 1;
    }
  }
}

}  // namespace

void shrink_shapes(FaultReducer& reducer) {
  std::set<Move> done;
  while (!reducer.is_spent()) {
    std::set<Move> open = moves_in(reducer.best());
    std::erase_if(open, [&](const Move& it) { return done.contains(it); });
    if (open.empty()) return;
    // Of the moves on the largest extent, the one that reaches furthest saves the most calls.
    const Move move =
        std::ranges::min(open, {}, [](const Move& it) { return std::pair(-it.extent, it.reach); });
    done.insert(move);
    attempt_move(reducer, move);
  }
}

}  // namespace veritune::diagnose
