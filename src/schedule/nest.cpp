#include "schedule/nest.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "graph/summation.h"
#include "loop/loop.h"
#include "support/arithmetic.h"

namespace veritune {
namespace {

using Box = std::vector<Span>;

Span hull(const Span& first, const Span& second, const Extent& limit) {
  const Affine gap = second.begin - first.begin;
  if (!gap.is_constant() || first.extent.is_open() || second.extent.is_open()) return {0, limit};
  const int64_t low = std::min<int64_t>(0, gap.constant());
  const int64_t high = std::max(first.extent, gap.constant() + second.extent);
  return {first.begin + low, high - low};
}

/// A span stays partial only if it follows a single block number, and has a fixed size. Along a
/// fixed axis, its places have to be known too.
Span settle(const Span& span, const Extent& limit, const Extents& block_counts) {
  const bool is_partial =
      span.begin.terms().size() == 1 && !span.begin.is_open() && !span.extent.is_open() &&
      !surely_at_most(limit, span.extent) &&
      (limit.is_open() || !block_counts[span.begin.terms()[0].variable].is_open());
  return is_partial ? span : Span{0, limit};
}

bool is_cut(const Stage& stage, size_t axis) {
  return axis < stage.rank && std::ranges::count(stage.uncut, axis) == 0;
}

void add_needs(const Read& read, const Box& spans, std::map<ValueId, Box>& needs) {
  Box box;
  for (const Affine& index : read.access) box.push_back(reach_of(index, spans));
  const auto [entry, is_new] = needs.emplace(read.value, box);
  for (size_t axis = 0; !is_new && axis < box.size(); ++axis) {
    entry->second[axis] = hull(entry->second[axis], box[axis], read.shape[axis]);
  }
}

/// Takes the last of `axes` that is `preferred`, or else the last of all.
template <class Predicate>
size_t take_last(std::vector<size_t>& axes, size_t spare, Predicate preferred) {
  if (axes.empty()) return spare;
  const auto found = std::find_if(axes.rbegin(), axes.rend(), preferred);
  const size_t axis = found == axes.rend() ? axes.back() : *found;
  std::erase(axes, axis);
  return axis;
}

/// Only a load can leave lanes idle, or go through local memory.
bool loads_terms(const Stage& stage) {
  return std::ranges::none_of(stage.terms,
                              [](const Read& read) { return read.constant.has_value(); });
}

/// With all of its rows and columns unrolled, each entry of a table is a literal.
void assign_table_axes(const Stage& stage, Nest& nest) {
  StageSchedule& schedule = nest.schedule;
  schedule.along_terms = schedule.merge_rows = false;
  schedule.rows = static_cast<int>(stage.axes[stage.table_axis]);
  schedule.unroll = static_cast<int>(stage.axes[stage.reduced.back()]);
  std::erase(nest.outer_axes, stage.table_axis);
  nest.row_axis = stage.table_axis;
  nest.merged_axis = stage.spare_axis();
  nest.vector_axis = take_last(nest.outer_axes, stage.spare_axis(), [](size_t) { return true; });
}

void assign_axes(const Stage& stage, Nest& nest) {
  StageSchedule& schedule = nest.schedule;
  const size_t spare = stage.spare_axis();
  std::vector<size_t>& free = nest.outer_axes;
  for (size_t axis = 0; axis < stage.rank; ++axis) {
    if (!stage.axes[axis].is(1) && axis != stage.scanned) free.push_back(axis);
  }
  if (stage.table) return assign_table_axes(stage, nest);
  if (stage.scanned) schedule.rows = 1;
  if (!stage.has_vectors) schedule.lanes = schedule.vectors = 1;
  if (stage.partials > 0) schedule.along_terms = stage.partials > 1;
  if (stage.partials > 1) {
    schedule.lanes = stage.partials;
    schedule.vectors = 1;
  }
  schedule.along_terms =
      schedule.along_terms && stage.reduced.back() != spare && loads_terms(stage);
  nest.vector_axis = schedule.along_terms ? stage.reduced.back()
                                          : take_last(free, spare, [](size_t) { return true; });
  // Rows pay when they share the loads of the second operand.
  const auto shares = [&](size_t axis) {
    return stage.terms.size() < 2 || !uses(stage.terms[1].access, axis);
  };
  nest.row_axis = take_last(free, spare, shares);
  schedule.merge_rows = schedule.merge_rows && schedule.rows > 1 && !free.empty() &&
                        nest.spans[nest.row_axis].begin.is_constant();
  nest.merged_axis = schedule.merge_rows ? take_last(free, spare, shares) : spare;
}

bool starts_on_multiples(const Span& span, int64_t multiple) {
  return span.begin.constant() == 0 &&
         std::ranges::all_of(span.begin.terms(), [&](const Affine::Term& term) {
           return term.coefficient > 0 && term.coefficient % multiple == 0;
         });
}

void cut_down(const Stage& stage, Nest& nest) {
  StageSchedule& schedule = nest.schedule;
  const auto limit = [](int& value, const Extent& most) {
    value = static_cast<int>(std::min<int64_t>(value, most.bounds().high));
  };
  const Span& span = nest.spans[nest.vector_axis];
  limit(schedule.lanes,
        static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(span.extent.bounds().high))));
  limit(schedule.vectors, ceil_div(span.extent, schedule.lanes));
  limit(schedule.rows, nest.spans[nest.row_axis].extent * nest.spans[nest.merged_axis].extent);
  limit(schedule.unroll, schedule.along_terms ? Extent(1) : stage.axes[stage.reduced.back()]);
  if (schedule.along_terms) schedule.vectors_outer = false;

  bool has_panels = false;
  for (const Read& read : stage.terms) {
    const bool in_panels = nest.has_panels_of(read);
    nest.packed.push_back(read.packable && (!in_panels || starts_on_multiples(span, nest.width())));
    has_panels = has_panels || (in_panels && nest.packed.back());
  }
  schedule.prefetch = schedule.prefetch && has_panels && schedule.vectors_outer;
  schedule.stream = schedule.stream && stage.reduction && !stage.table && !schedule.along_terms;
  // Both share their fetches among a known number of terms.
  if (std::ranges::any_of(nest.spans, &Extent::is_open, &Span::extent)) {
    schedule.prefetch = schedule.stream = false;
  }
}

void form_group(const std::vector<Stage>& stages, const Schedule& schedule, Tiling& tiling) {
  int64_t most_tiles = 1;
  for (size_t position = 0; schedule.group > 1 && position < stages.size(); ++position) {
    most_tiles =
        std::max(most_tiles, tile_count(stages[position], tiling.nests[position]).bounds().high);
  }
  tiling.group = static_cast<int>(std::min<int64_t>(schedule.group, most_tiles));
  if (tiling.group == 1) return;
  for (Nest& nest : tiling.nests) {
    nest.is_shared = true;
    nest.schedule.prefetch = nest.schedule.stream = false;
  }
  const Stage& stage = stages.back();
  Nest& nest = tiling.nests.back();
  const int64_t terms = stage.axes[stage.reduced.back()].bounds().high;
  // Local memory ends a sum's blocks elsewhere, which a reproducible kernel cannot allow.
  if (stages.size() == 1 && stage.terms.size() == 2 && terms > 1 && !nest.schedule.along_terms &&
      tile_count(stage, nest).is(tiling.group) && loads_terms(stage) &&
      !(stage.partials > 0 && sum_blocks_of(stage, nest))) {
    nest.local_terms =
        static_cast<int>(std::min<int64_t>({schedule.local_terms, terms, stage.block_length}));
  }
  if (nest.local_terms == 0) return;
  nest.schedule.unroll = std::gcd(nest.schedule.unroll, nest.local_terms);
  constexpr int64_t largest_share = 32;
  nest.double_buffered = schedule.double_buffered &&
                         (terms > nest.local_terms || stage.reduced.size() > 1) &&
                         local_share(stage, nest) <= largest_share;
}

}  // namespace

std::vector<TileAxis> tile_axes_of(const Stage& stage, const Nest& nest) {
  std::vector<TileAxis> tile_axes;
  const auto add = [&](size_t axis, size_t merged_axis, int64_t step) {
    const Extent scale = axis == merged_axis ? Extent(1) : stage.axes[axis];
    const Extent extent = nest.spans[merged_axis].extent * scale;
    if (axis != stage.spare_axis()) {
      tile_axes.push_back({axis, merged_axis, step, ceil_div(extent, step), scale});
    }
  };
  const StageSchedule& schedule = nest.schedule;
  if (schedule.vectors_outer) add(nest.vector_axis, nest.vector_axis, nest.width());
  for (const size_t axis : nest.outer_axes) add(axis, axis, 1);
  add(nest.row_axis, schedule.merge_rows ? nest.merged_axis : nest.row_axis, schedule.rows);
  if (!schedule.vectors_outer && !schedule.along_terms) {
    add(nest.vector_axis, nest.vector_axis, nest.width());
  }
  return tile_axes;
}

Extent tile_count(const Stage& stage, const Nest& nest) {
  Extent count = 1;
  for (const TileAxis& tile_axis : tile_axes_of(stage, nest)) count *= tile_axis.count;
  return count;
}

LocalLayout local_layout(const Stage& stage, const Nest& nest, const Read& read) {
  LocalLayout layout{
      {{stage.reduced.back(), stage.reduced.back(), 1, nest.local_terms}}, {}, {}, 0};
  for (const TileAxis& tile_axis : tile_axes_of(stage, nest)) {
    if (!tile_axis.is_used_by(read)) continue;
    const auto terms = std::ranges::find(layout.tile_axes, stage.reduced.back(), &TileAxis::axis);
    layout.tile_axes.insert(tile_axis.axis == nest.vector_axis ? terms + 1 : terms, tile_axis);
  }
  for (const TileAxis& tile_axis : layout.tile_axes) {
    layout.extents.push_back(tile_axis.step * tile_axis.count);
  }
  // An odd pitch spreads the rows that neighbouring items read over the banks of local memory.
  Shape padded = layout.extents;
  if (layout.tile_axes.back().axis != nest.vector_axis) padded.back() |= 1;
  layout.strides = dense_strides(padded);
  layout.size = element_count(padded);
  return layout;
}

int64_t local_share(const Stage& stage, const Nest& nest) {
  int64_t share = 0;
  for (const Read& read : stage.terms) {
    share +=
        ceil_div(element_count(local_layout(stage, nest, read).extents), tile_count(stage, nest));
  }
  return share;
}

std::optional<SumBlocks> sum_blocks_of(const Stage& stage, const Nest& nest) {
  int64_t room = stage.block_length;
  for (size_t level = stage.reduced.size(); level-- > 0;) {
    const size_t axis = stage.reduced[level];
    const int64_t unit = nest.schedule.along_terms && axis == nest.vector_axis ? nest.width() : 1;
    const int64_t steps = ceil_div(std::min(stage.axes[axis].bounds().high, max_elements), unit);
    if (steps <= room) {
      room /= steps;
      continue;
    }
    int64_t length = room;
    if (stage.axes[axis].is_open()) {
      // A short row has to reach a block's end, or the check would need a long one.
      length = std::clamp<int64_t>(product_block / unit, 1, room);
    } else {
      // Blocks that divide the axis need no code for a shorter last one.
      while (2 * length >= room && steps % length != 0) --length;
      if (2 * length < room) length = room;
    }
    Extent count = ceil_div(steps, length);
    while (level-- > 0) count *= stage.axes[stage.reduced[level]];
    return SumBlocks{axis, length * unit, count.bounds().high};
  }
  return std::nullopt;
}

Extents box_of(const Stage& stage, const Nest& nest) {
  Extents box;
  for (size_t axis = 0; axis < stage.rank; ++axis) box.push_back(nest.spans[axis].extent);
  // Rows that lie a multiple of this apart would share a few of the cache's sets.
  constexpr int64_t colliding_pitch = 256;
  if (nest.is_shared || box.empty()) return box;
  if (box.back().is_open()) {
    box.back() = round_up(box.back(), 2 * cache_line) + cache_line;
    return box;
  }
  // A vector that straddles two lines takes twice as long to load or store.
  if (box.back() > 4 * cache_line) box.back() = round_up(box.back(), cache_line);
  if (box.back() % colliding_pitch == 0) box.back() += cache_line;
  return box;
}

Extent scratch_needed(const std::vector<Stage>& stages, const Tiling& tiling) {
  Extent size = 0;
  for (size_t position = 0; position + 1 < stages.size(); ++position) {
    const Stage& stage = stages[position];
    size += loop::scratch_words(stage.dtype, element_count(box_of(stage, tiling.nests[position])));
  }
  if (const Nest& last = tiling.nests.back(); last.local_terms > 0) {
    for (const Read& read : stages.back().terms) {
      size += (last.double_buffered ? 2 : 1) *
              loop::scratch_words(read.dtype, local_layout(stages.back(), last, read).size);
    }
  }
  return size;
}

Span reach_of(const Affine& index, const std::vector<Span>& spans) {
  Span reach{index.constant(), 1};
  for (const auto& [axis, coefficient] : index.terms()) {
    const Extent length = coefficient * (spans[axis].extent - 1);
    const bool falls = coefficient < 0;
    reach.begin += spans[axis].begin * coefficient + (falls ? length : Extent(0));
    reach.extent += falls ? -length : length;
  }
  return reach;
}

Tiling resolve(const std::vector<Stage>& stages, const Schedule& schedule) {
  const Stage& last = stages.back();
  ensure(schedule.stages.size() == stages.size() && schedule.block.size() == last.rank,
         "a schedule belongs to its kernel");
  Tiling tiling;
  std::map<ValueId, Box> needs{{last.result, {}}};
  for (size_t axis = 0; axis < last.rank; ++axis) {
    const bool is_whole = !is_cut(last, axis) || schedule.block[axis] == whole_axis ||
                          surely_at_most(last.axes[axis], schedule.block[axis]);
    const Extent extent = is_whole ? last.axes[axis] : Extent(schedule.block[axis]);
    tiling.block.push_back(extent);
    tiling.block_counts.push_back(is_whole ? Extent(1) : ceil_div(last.axes[axis], extent));
    needs[last.result].push_back({Affine::variable(axis) * extent, extent});
  }

  // From the last stage back, each one tells those it reads how much of them it needs.
  tiling.nests.resize(stages.size());
  const bool has_next_task = !element_count(tiling.block_counts).is(1);
  for (size_t position = stages.size(); position-- > 0;) {
    const Stage& stage = stages[position];
    Nest& nest = tiling.nests[position];
    nest.schedule = schedule.stages[position];
    nest.schedule.stream = nest.schedule.stream && has_next_task;
    for (size_t axis = 0; axis < stage.axes.size(); ++axis) {
      const Extent limit = stage.axes[axis];
      nest.spans.push_back(is_cut(stage, axis)
                               ? settle(needs.at(stage.result)[axis], limit, tiling.block_counts)
                               : Span{0, limit});
    }
    assign_axes(stage, nest);
    cut_down(stage, nest);
    if (position == 0) break;
    for (const Read& read : stage.terms) add_needs(read, nest.spans, needs);
    for (const Read& read : stage.others) add_needs(read, nest.spans, needs);
  }
  form_group(stages, schedule, tiling);
  return tiling;
}

Schedule Tiling::effective() const {
  Schedule schedule{{}, {}, group, nests.back().local_terms, nests.back().double_buffered};
  for (const Extent& extent : block) {
    schedule.block.push_back(extent.is_open() ? whole_axis : int64_t{extent});
  }
  for (const Nest& nest : nests) schedule.stages.push_back(nest.schedule);
  return schedule;
}

Packing packing_of(const Stage& stage, const Nest& nest, const Read& read) {
  const bool in_panels = nest.has_panels_of(read);
  const int64_t panel =
      nest.is_shared ? int64_t{round_up(stage.axes[nest.vector_axis], nest.width())} : nest.width();
  Packing packing;
  Access coordinates(stage.axes.size());
  const auto append = [&](size_t axis, int64_t extent, int64_t step) {
    coordinates[axis] += Affine::variable(packing.shape.size()) * step;
    packing.shape.push_back(extent);
  };
  const auto append_if_used = [&](size_t axis) {
    if (!uses(read.access, axis)) return;
    const int64_t step = in_panels && axis == nest.vector_axis ? panel : 1;
    append(axis, ceil_div(stage.axes[axis], step), step);
    packing.axes.push_back(axis);
  };
  for (size_t axis = 0; axis < stage.rank; ++axis) append_if_used(axis);
  for (const size_t axis : stage.reduced) append_if_used(axis);
  if (in_panels) append(nest.vector_axis, panel, 1);
  packing.source = flatten(substitute(read.access, coordinates), dense_strides(read.shape));
  return packing;
}

}  // namespace veritune
