#include "schedule/nest.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <ranges>

#include "graph/summation.h"
#include "loop/loop.h"
#include "schedule/local_layout.h"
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
    const bool in_panels = !schedule.along_terms && uses(read.access, nest.vector_axis);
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

/// The terms that an item takes at once along a reduced axis.
int64_t terms_at_once(const Nest& nest, size_t axis) {
  return nest.schedule.along_terms && axis == nest.vector_axis ? nest.width() : 1;
}

/// Splits the reduced axis that has the most steps, among no more items than it has steps.
void settle_split(const Stage& stage, int group, Nest& nest) {
  const auto steps = [&](size_t axis) {
    return ceil_div(std::min(stage.axes[axis].bounds().high, max_elements),
                    terms_at_once(nest, axis));
  };
  nest.split_axis = *std::ranges::max_element(std::views::reverse(stage.reduced), {}, steps);
  // The split decides the order of the terms, which a reproducible kernel fixes.
  const bool can_split = stage.reduction && !stage.table && stage.partials == 0;
  const uint64_t most = std::min(std::bit_ceil<uint64_t>(steps(nest.split_axis)),
                                 std::bit_floor<uint64_t>(can_split ? group : 1));
  nest.schedule.split = std::min(nest.schedule.split, static_cast<int>(most));
}

void settle_local_memory(const Stage& stage, const Schedule& schedule, Nest& nest) {
  const int64_t split = nest.schedule.split;
  const int64_t terms = stage.axes[stage.reduced.back()].bounds().high;
  // Local memory ends a sum's blocks elsewhere, which a reproducible kernel cannot allow.
  if (stage.terms.size() != 2 || stage.terms[0].dtype != stage.terms[1].dtype ||
      (terms <= 1 && !nest.schedule.matrix) || nest.schedule.along_terms || !loads_terms(stage) ||
      !(tile_count(stage, nest) * split).is(nest.items) ||
      (stage.partials > 0 && sum_blocks_of(stage, nest))) {
    return;
  }
  const int64_t each = nest.schedule.matrix
                           ? matrix_terms
                           : std::min<int64_t>({schedule.local_terms / split,
                                                ceil_div(terms, split), stage.block_length});
  if (each == 0) return;
  nest.local_terms = static_cast<int>(each * split);
  nest.schedule.unroll =
      nest.schedule.matrix ? 1 : std::gcd(nest.schedule.unroll, static_cast<int>(each));
  nest.double_buffered = schedule.double_buffered &&
                         (terms > nest.local_terms || stage.reduced.size() > 1) &&
                         local_share(stage, nest) <= largest_local_share;
}

bool suits_matrix_units(const Stage& stage, const Nest& nest, int group) {
  const StageSchedule& tile = nest.schedule;
  if (stage.terms.size() != 2 || !is_narrow(stage.terms[0].dtype) || !loads_terms(stage) ||
      stage.partials > 0 || tile.along_terms || tile.vectors_outer || tile.split > 1 ||
      tile.rows % 2 != 0 || tile.lanes % 2 != 0) {
    return false;
  }
  const auto has_rows = [&](const Read& read) {
    return uses(read.access, nest.row_axis) || uses(read.access, nest.merged_axis);
  };
  const auto has_columns = [&](const Read& read) { return uses(read.access, nest.vector_axis); };
  const Extent tiles = tile_count(stage, nest);
  return has_rows(stage.terms[0]) && !has_columns(stage.terms[0]) && has_columns(stage.terms[1]) &&
         !has_rows(stage.terms[1]) && !tiles.is_open() && tiles <= group;
}

void form_group(const std::vector<Stage>& stages, const Schedule& schedule, Tiling& tiling) {
  int64_t most_items = 1;
  int64_t split = 1;
  for (size_t position = 0; position < stages.size(); ++position) {
    Nest& nest = tiling.nests[position];
    settle_split(stages[position], schedule.group, nest);
    nest.schedule.matrix = nest.schedule.matrix && stages.size() == 1 &&
                           suits_matrix_units(stages[0], nest, schedule.group);
    if (schedule.group == 1) continue;
    const int64_t tiles = std::min(tile_count(stages[position], nest).bounds().high, max_elements);
    most_items = std::max(most_items, tiles * nest.schedule.split);
    split = std::max<int64_t>(split, nest.schedule.split);
  }
  tiling.group =
      static_cast<int>(std::min(schedule.group / split * split, round_up(most_items, split)));
  if (tiling.group == 1) return;
  for (Nest& nest : tiling.nests) {
    nest.items = tiling.group;
    nest.schedule.prefetch = nest.schedule.stream = false;
  }
  if (stages.size() == 1) settle_local_memory(stages[0], schedule, tiling.nests[0]);
}

void settle_dots(const Stage& stage, Nest& nest) {
  if (!stage.suits_dots || nest.is_shared() || nest.schedule.lanes < 4 || nest.packed[0] ||
      !nest.packed[1] || !nest.has_panels_of(stage.terms[1]) ||
      uses(stage.terms[0].access, nest.vector_axis)) {
    return;
  }
  nest.terms_per_step = dot_terms;
  if (stage.has_nibbles) {
    nest.schedule.unroll = nibble_steps;
    nest.schedule.vectors_outer = true;
    nest.schedule.stream = false;
  }
  nest.schedule.unroll = static_cast<int>(
      std::min<int64_t>(nest.schedule.unroll, stage.axes[stage.reduced.back()] / dot_terms));
}

/// An earlier stage of the same box that this one is the last to read, and reads only in place.
/// That is safe because tiles never overlap, so no element is read after it was replaced.
std::optional<size_t> overwritable_by(const std::vector<Stage>& stages, const Tiling& tiling,
                                      size_t position) {
  const Stage& stage = stages[position];
  const Nest& nest = tiling.nests[position];
  if (stage.reduction || stage.scanned || stage.chases || nest.is_shared()) return std::nullopt;
  const auto has_the_box = [&](size_t earlier) {
    const auto is_same = [&](size_t axis) {
      const Span& span = tiling.nests[earlier].spans[axis];
      return span.begin == nest.spans[axis].begin && span.extent.is(nest.spans[axis].extent);
    };
    return stages[earlier].dtype == stage.dtype && stages[earlier].rank == stage.rank &&
           std::ranges::all_of(std::views::iota(size_t{0}, stage.rank), is_same);
  };
  const auto is_in_place = [&](const Read& read) {
    for (size_t axis = 0; axis < stage.rank; ++axis) {
      if (!stage.axes[axis].is(1) && read.access[axis] != Affine::variable(axis)) return false;
    }
    return !read.padded;
  };
  for (const Read& read : stage.others) {
    const auto earlier =
        static_cast<size_t>(std::ranges::find(stages, read.value, &Stage::result) - stages.begin());
    const auto reads = [&](const Stage& it) { return it.reads_of(read.value); };
    if (earlier < position && reads(stage) == 1 &&
        std::ranges::none_of(std::span(stages).subspan(position + 1), reads) &&
        has_the_box(earlier) && is_in_place(read)) {
      return earlier;
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<TileAxis> tile_axes_of(const Stage& stage, const Nest& nest) {
  std::vector<TileAxis> tile_axes;
  const auto add = [&](size_t axis, size_t merged_axis, int64_t step) {
    const Extent scale = axis == merged_axis ? Extent(1) : stage.axes[axis];
    const Extent extent = nest.spans[merged_axis].extent * scale;
    const int64_t multiple = !nest.schedule.matrix      ? 1
                             : axis == nest.row_axis    ? matrix_rows
                             : axis == nest.vector_axis ? matrix_columns
                                                        : 1;
    if (axis != stage.spare_axis()) {
      tile_axes.push_back(
          {axis, merged_axis, step, round_up(ceil_div(extent, step), multiple), scale});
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

int result_registers(const Nest& nest) {
  return nest.schedule.rows * (nest.schedule.along_terms ? 1 : nest.schedule.vectors);
}

int result_lanes(const Nest& nest) {
  return nest.schedule.along_terms ? 1 : nest.schedule.lanes;
}

int exchanged_registers(const Nest& nest) {
  constexpr int most_elements = 16;
  return std::clamp(most_elements / result_lanes(nest), 1, result_registers(nest));
}

int64_t exchange_size(const Nest& nest) {
  if (nest.schedule.split == 1) return 0;
  return int64_t{nest.items} * exchanged_registers(nest) * result_lanes(nest);
}

std::optional<SumBlocks> sum_blocks_of(const Stage& stage, const Nest& nest) {
  int64_t room = stage.block_length;
  for (size_t level = stage.reduced.size(); level-- > 0;) {
    const size_t axis = stage.reduced[level];
    const int64_t unit =
        terms_at_once(nest, axis) * (axis == nest.split_axis ? nest.schedule.split : 1);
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
  if (nest.is_shared() || box.empty()) return box;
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
    if (tiling.nests[position].overwrites) continue;
    size += loop::scratch_words(stage.dtype, element_count(box_of(stage, tiling.nests[position])));
  }
  for (size_t position = 0; position < stages.size(); ++position) {
    if (const int64_t count = exchange_size(tiling.nests[position]); count > 0) {
      size += loop::scratch_words(stages[position].sum_dtype, count);
    }
  }
  if (const Nest& last = tiling.nests.back(); last.local_terms > 0) {
    for (const Read& read : stages.back().terms) {
      const LocalLayout layout = local_layout(stages.back(), last, read);
      size += (last.double_buffered ? 2 : 1) * loop::scratch_words(layout.dtype, layout.size);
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
  for (size_t position = 0; position < stages.size(); ++position) {
    settle_dots(stages[position], tiling.nests[position]);
    if (position + 1 == stages.size()) break;
    tiling.nests[position].overwrites = overwritable_by(stages, tiling, position);
  }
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
  const int64_t panel = nest.is_shared()
                            ? int64_t{round_up(stage.axes[nest.vector_axis], nest.width())}
                            : nest.width();
  Packing packing;
  Access coordinates(stage.axes.size());
  const auto append = [&](size_t axis, int64_t extent, int64_t step) {
    coordinates[axis] += Affine::variable(packing.shape.size()) * step;
    packing.shape.push_back(extent);
  };
  const auto append_if_used = [&](size_t axis) {
    if (!uses(read.access, axis)) return;
    const int64_t step = in_panels && axis == nest.vector_axis ? panel
                         : axis == stage.reduced.back()        ? nest.terms_per_step
                                                               : 1;
    append(axis, ceil_div(stage.axes[axis], step), step);
    packing.axes.push_back(axis);
  };
  // All the blocks of a panel of nibbles are read before the next panel.
  const bool panels_lead = stage.has_nibbles && in_panels;
  if (panels_lead) append_if_used(nest.vector_axis);
  for (size_t axis = 0; axis < stage.rank; ++axis) {
    if (!panels_lead || axis != nest.vector_axis) append_if_used(axis);
  }
  for (const size_t axis : stage.reduced) append_if_used(axis);
  if (in_panels) append(nest.vector_axis, panel, 1);
  if (nest.terms_per_step > 1) append(stage.reduced.back(), nest.terms_per_step, 1);
  packing.source = flatten(substitute(read.access, coordinates), dense_strides(read.shape));
  return packing;
}

}  // namespace veritune
