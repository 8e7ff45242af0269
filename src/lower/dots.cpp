#include "lower/dots.h"

#include <algorithm>
#include <array>

#include "loop/expression.h"

namespace veritune {
namespace {

class Dots {
 public:
  explicit Dots(const StageContext& context)
      : emitter_(context.emitter),
        stage_(context.stage),
        lanes_(context.nest.schedule.lanes),
        load_(emitter_) {
    const Read& left = stage_.terms[0];
    high_offset_ =
        flatten(left.access, context.storage.at(left.value).strides).coefficient(stage_.rank);
  }

  void add_bytes(const Term& term) {
    emitter_.update(term.accumulator, loop::Op::dot,
                    {words(0, term.factors[0]), words(1, term.factors[1]), term.accumulator});
  }

  /// They have one accumulator.
  void add_nibbles(std::span<const Term> steps) {
    std::vector<loop::Register> operands;
    for (const Term& term : steps) {
      const auto halves = nibbles_of(words(1, term.factors[1]));
      operands.insert(operands.end(), {words(0, term.factors[0]), halves[0],
                                       words(0, for_high_nibble(term.factors[0])), halves[1]});
    }
    operands.push_back(steps[0].accumulator);
    emitter_.update(steps[0].accumulator, loop::Op::nibble_dot, operands);
  }

  void add_one_pair(const Term& term) {
    const auto halves =
        nibbles_of(load_.term(term.factors[1], DType::uint8, lanes_, {DType::int32}));
    for (const size_t half : {0, 1}) {
      const Fetch left = half == 0 ? term.factors[0] : for_high_nibble(term.factors[0]);
      emitter_.update(
          term.accumulator, loop::Op::fma,
          {load_.term(left, DType::int8, lanes_, {DType::int32}), halves[half], term.accumulator});
    }
  }

 private:
  /// Each fetch is that of its step's first term, and the others follow it in memory.
  loop::Register words(size_t side, Fetch fetch) {
    fetch.address.lane_stride = 1;
    fetch.address.active = (side == 0 ? 1 : lanes_) * static_cast<int>(dot_terms);
    return load_(fetch, fetch.address.active, {stage_.terms[side].dtype});
  }

  Fetch for_high_nibble(Fetch fetch) const {
    fetch.address.index += high_offset_;
    return fetch;
  }

  std::array<loop::Register, 2> nibbles_of(loop::Register bytes) {
    const auto [entry, is_new] = nibbles_.try_emplace(bytes);
    const loop::Expression pairs{&emitter_, bytes};
    if (is_new) entry->second = {(pairs & 15).number, (pairs >> 4).number};
    return entry->second;
  }

  loop::Emitter& emitter_;
  const Stage& stage_;
  int lanes_;
  Loader load_;
  std::map<loop::Register, std::array<loop::Register, 2>> nibbles_;
  Extent high_offset_;
};

}  // namespace

void add_dots(const StageContext& context, std::vector<Term> terms) {
  Dots dots(context);
  if (!context.stage.has_nibbles || context.nest.terms_per_step == 1) {
    for (const Term& term : terms) {
      context.stage.has_nibbles ? dots.add_one_pair(term) : dots.add_bytes(term);
    }
    return;
  }
  // All rows use a vector's nibbles before the next one's are unpacked.
  std::ranges::stable_sort(terms, {},
                           [](const Term& it) { return std::pair(it.vector, it.accumulator); });
  for (auto first = terms.begin(); first != terms.end();) {
    const auto end = std::find_if(
        first, terms.end(), [&](const Term& it) { return it.accumulator != first->accumulator; });
    dots.add_nibbles({first, end});
    first = end;
  }
}

}  // namespace veritune
