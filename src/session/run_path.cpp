#include "session/run_path.h"

#include "runtime/format/numbers.h"
#include "support/hash.h"

namespace veritune {
namespace {

std::string exact_path(const InputShapes& shapes, const std::vector<Tensor>& supplied) {
  Digest digest;
  for (const auto& [name, shape] : shapes) digest.add(name).add(std::as_bytes(std::span(shape)));
  for (const Tensor& value : supplied) digest.add(value.bytes());
  return digest.hex();
}

}  // namespace

RunPath::RunPath(InputShapes shapes, bool is_exact)
    : shapes_(std::move(shapes)), is_exact_(is_exact) {}

std::string RunPath::label(bool is_open) const {
  return is_open ? open_path_ : fixed_path_;
}

std::optional<Shape> RunPath::lengths_for(const format::ModelT& part) const {
  const bool is_open = part.domain != nullptr;
  if (part.path != label(is_open) || part.path.empty() != supplied_.empty() ||
      (is_open && is_exact_)) {
    return std::nullopt;
  }
  if (supplied_.empty()) return format::lengths_for(part, shapes_);
  return is_open ? format::lengths_for(*part.domain, facts_of(shapes_, supplied_)) : Shape();
}

void RunPath::pass(const format::ModelT& part, const Tensor& value) {
  Digest next;
  if (part.domain) {
    next.add(part.path).add(format::bytes_of(format::encode(*part.domain)));
    for (const auto& [name, shape] : shapes_) next.add(name).add(std::ssize(shape));
  } else {
    next.add(exact_path(shapes_, supplied_));
  }
  open_path_ = (holds_facts(value.type()) ? next : next.add(value.bytes())).hex();
  // A copy, since an import may keep it as a constant, and an input belongs to the caller.
  supplied_.push_back(Tensor::from_bytes(value.type(), value.bytes()));
  fixed_path_ = part.domain ? "" : exact_path(shapes_, supplied_);
}

}  // namespace veritune
