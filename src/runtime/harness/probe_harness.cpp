#include "runtime/harness/probe_harness.h"

#include <algorithm>
#include <utility>

#include "support/clock.h"
#include "support/hash.h"

namespace veritune::harness {

using format::Fault;
using format::Purpose;
using probe::Poison;

namespace {

void fill(const ParallelChunks& chunks, const Guarded& memory, const probe::Recipe& recipe,
          DType dtype, int64_t size, const probe::Packing& packing) {
  const std::span<std::byte> bytes = memory.inside();
  if (packing.size() <= 1) return probe::generate(recipe, dtype, size, packing, bytes);
  const size_t axis = std::ranges::find_if(packing.extents, [](int64_t it) { return it > 1; }) -
                      packing.extents.begin();
  const size_t rows = packing.extents[axis];
  const size_t pitch = bytes.size() / rows;
  chunks.divide(rows, bytes.size(), [&](size_t /*share*/, size_t first, size_t count) {
    probe::Packing part = packing;
    part.extents[axis] = static_cast<int64_t>(count);
    part.offset += static_cast<int64_t>(first) * part.strides[axis];
    probe::generate(recipe, dtype, size, part, bytes.subspan(first * pitch, count * pitch));
  });
}

void fill_periodically(const ParallelChunks& chunks, const Guarded& memory,
                       const probe::Recipe& recipe, DType dtype, int64_t size,
                       const probe::Packing& packing, const probe::Periods& periods) {
  const size_t width = size_of(dtype);
  const int64_t count = probe::small_size(periods);
  const Guarded small(count, width, Poison::readable);
  fill(chunks, small, recipe, dtype, count, probe::Packing::none(count));
  const bool is_packed = packing != probe::Packing::none(size);
  const Pages unpacked(is_packed ? size * width : 0);
  const std::span<std::byte> large = is_packed ? unpacked.bytes() : memory.inside();
  chunks.divide(size, large.size(), [&](size_t /*share*/, size_t first, size_t length) {
    probe::expand(periods, width, small.inside(), large.subspan(first * width, length * width),
                  static_cast<int64_t>(first));
  });
  if (is_packed) probe::pack(dtype, large, packing, memory.inside());
}

KernelFault stray_write_on(size_t probe) {
  return {Fault::stray_write, "it wrote beside its result", static_cast<int64_t>(probe)};
}

}  // namespace

ProbeHarness::ProbeHarness(format::ProbesT probes, gpu::Queue* queue, ParallelChunks chunks)
    : probes_(std::move(probes)),
      span_((probes_.count / probes_.run - 1) * probes_.pitch + probes_.run),
      queue_(queue),
      chunks_(chunks),
      result_(span_ + 1, size_of(format::result_dtype(probes_)), Poison::result, queue) {}

const Mirrored& ProbeHarness::argument(size_t position, const probe::Packing& packing) {
  const std::pair key(position, packing);
  auto found = arguments_.find(key);
  if (found == arguments_.end()) {
    const DType dtype = format::dtype_of(probes_, position);
    Mirrored memory(packing.size(), size_of(dtype), Poison::readable, queue_);
    const probe::Recipe recipe =
        format::to_recipe(probes_.probes[current_probe_]->recipes.at(position));
    const probe::Periods periods = format::periods_of(*probes_.probes[current_probe_], position);
    const int64_t size = probes_.sizes.at(position);
    probe::repeats_anything(periods)
        ? fill_periodically(chunks_, memory, recipe, dtype, size, packing, periods)
        : fill(chunks_, memory, recipe, dtype, size, packing);
    memory.send();
    const uint64_t sum = checksum_of(memory);
    found = arguments_.emplace(key, Argument{std::move(memory), sum}).first;
  }
  found->second.was_used = true;
  return found->second.memory;
}

uint64_t ProbeHarness::checksum_of(const Guarded& memory) const {
  const std::span<const std::byte> bytes = memory.bytes();
  const std::vector<uint64_t> sums = chunks_.collect(
      bytes.size(), bytes.size(),
      [&](size_t first, size_t count) { return checksum(bytes.subspan(first, count)); });
  return checksum(std::as_bytes(std::span(sums)));
}

double ProbeHarness::launch(const format::CodeT& code, const Launcher& launcher, int round,
                            Purpose purpose) {
  const bool is_timed = purpose != Purpose::check;
  // Each probe has its launches in a row, so that only one probe's arguments are held at a time.
  const size_t probes = probes_.probes.size();
  const size_t probe = is_timed ? 0 : round * probes / format::launches_for(probes_) % probes;
  if (!arguments_.empty() && probe != current_probe_) {
    require_intact_arguments();
    arguments_.clear();
  }
  current_probe_ = probe;
  // A slice of a Concat is aligned to its elements only, so some launches are too.
  const size_t shift = !is_timed && round % 5 == 4 ? 1 : 0;

  Launch launch{{}, probes_.weights, result_, shift, purpose, round == 0};
  for (const auto& packing : code.packings) {
    const size_t position = launch.arguments.size();
    const probe::Packing own = format::to_packing(*packing);
    launch.arguments.push_back(&argument(
        position, own.size() > 0 ? own : probe::Packing::none(probes_.sizes.at(position))));
  }
  Stopwatch checking;
  const size_t width = result_.width();
  chunks_.divide(span_ + 1, span_ * width, [&](size_t /*share*/, size_t first, size_t count) {
    probe::poison(result_.inside().subspan(first * width, count * width), width, Poison::result);
  });
  result_.send();
  check_seconds_ += checking.seconds();
  const double seconds = launcher(launch);
  checking = {};
  result_.fetch();
  probes_.probes[probe]->summary ? compare_summary(probe, shift) : compare(probe, shift);
  // The element that the shift leaves free, before or after the result.
  if (!result_.is_untouched(result_.inside().subspan(shift == 0 ? span_ * width : 0, width))) {
    throw stray_write_on(probe);
  }
  check_seconds_ += checking.seconds();
  return seconds;
}

ProbeHarness::Findings ProbeHarness::examine(size_t number, size_t shift, size_t first,
                                             size_t count) const {
  const Tensor expected = format::answer_of(probes_, number);
  const std::span<const float> tolerances = probes_.probes[number]->tolerances;
  const probe::Periods periods = format::periods_of(*probes_.probes[number], probes_.sizes.size());
  const size_t width = result_.width();
  const std::span<const std::byte> actual = result_.inside().subspan(shift * width);
  const auto run = static_cast<size_t>(probes_.run);
  const auto pitch = static_cast<size_t>(probes_.pitch);
  Findings findings;
  for (size_t done = first, length = 0; done < first + count; done += length) {
    const auto [source, most] = probe::segment_at(periods, static_cast<int64_t>(done));
    length = std::min({run - done % run, first + count - done, static_cast<size_t>(most)});
    const size_t at = done / run * pitch + done % run;
    const probe::Mismatches found =
        probe::compare(expected.dtype(), actual.subspan(at * width, length * width),
                       expected.bytes().subspan(source * width, length * width),
                       tolerances.empty() ? tolerances : tolerances.subspan(source, length));
    if (findings.wrong.count == 0) findings.wrong.first = static_cast<int64_t>(done) + found.first;
    findings.wrong.count += found.count;
    if ((done + length) % run == 0 && at + length < span_ &&
        !result_.is_untouched(actual.subspan((at + length) * width, (pitch - run) * width))) {
      findings.gaps_are_intact = false;
    }
  }
  return findings;
}

void ProbeHarness::compare(size_t number, size_t shift) const {
  const format::ProbeT& probe = *probes_.probes[number];
  const Tensor expected = format::answer_of(probes_, number);
  const size_t width = result_.width();
  const auto elements = [&](size_t first, size_t count) {
    return result_.inside().subspan(first * width, count * width);
  };
  const auto run = static_cast<size_t>(probes_.run);
  const auto pitch = static_cast<size_t>(probes_.pitch);
  const std::vector<Findings> shares = chunks_.collect(
      probes_.count, probes_.count * width,
      [&](size_t first, size_t count) { return examine(number, shift, first, count); });
  bool gaps_are_intact = true;
  int64_t wrong = 0;
  size_t first = 0;
  for (const Findings& share : shares) {
    if (wrong == 0) first = share.wrong.first;
    wrong += share.wrong.count;
    gaps_are_intact = gaps_are_intact && share.gaps_are_intact;
  }
  if (wrong > 0) {
    const int64_t source = probe::segment_at(format::periods_of(probe, probes_.sizes.size()),
                                             static_cast<int64_t>(first))
                               .source;
    Scalar actual{expected.dtype()};
    const std::span<std::byte> found = elements(shift + first / run * pitch + first % run, 1);
    std::memcpy(&actual.bits, found.data(), width);
    const bool is_poison = actual.dtype == DType::float32 ? probe::is_poison(actual.as<float>())
                                                          : result_.is_untouched(found);
    throw KernelFault(
        Fault::wrong_output,
        fmt::format("{} of {} elements are wrong on the {} probe; element {} is {}, not {}", wrong,
                    probes_.count, probe.name, first, is_poison ? "poison" : to_string(actual),
                    to_string(expected.element(source))),
        static_cast<int64_t>(number), static_cast<int64_t>(first));
  }
  if (!gaps_are_intact) {
    throw stray_write_on(number);
  }
}

void ProbeHarness::compare_summary(size_t number, size_t shift) const {
  const format::ProbeT& probe = *probes_.probes[number];
  const size_t width = result_.width();
  const std::span<const std::byte> actual = result_.inside().subspan(shift * width, span_ * width);
  const size_t run = probes_.run * width;
  const size_t pitch = probes_.pitch * width;
  std::vector<std::byte> joined;
  for (size_t at = 0; run < actual.size() && at < actual.size(); at += pitch) {
    joined.insert(joined.end(), &actual[at], &actual[at] + run);
    if (at + run < actual.size() && !result_.is_untouched(actual.subspan(at + run, pitch - run))) {
      throw stray_write_on(number);
    }
  }
  if (!probe::matches(format::result_dtype(probes_), joined.empty() ? actual : joined,
                      format::to_summary(*probe.summary))) {
    throw KernelFault(Fault::wrong_output, fmt::format("it is wrong on the {} probe", probe.name),
                      static_cast<int64_t>(number));
  }
}

void ProbeHarness::require_intact_arguments() {
  const Stopwatch checking;
  for (const auto& [key, argument] : arguments_) {
    if (!argument.was_used) continue;
    argument.memory.fetch();
    if (checksum_of(argument.memory) != argument.checksum) {
      throw KernelFault(Fault::input_modified, fmt::format("it changed argument {}", key.first),
                        static_cast<int64_t>(current_probe_));
    }
  }
  check_seconds_ += checking.seconds();
}

double ProbeHarness::finish_trial() {
  if (!result_.guards_are_intact()) {
    throw KernelFault(Fault::stray_write, "it wrote outside its result");
  }
  require_intact_arguments();
  // The next trial most likely times the first probe again, against the same incumbent.
  std::erase_if(arguments_,
                [&](const auto& entry) { return current_probe_ != 0 || !entry.second.was_used; });
  for (auto& [key, argument] : arguments_) argument.was_used = false;
  return std::exchange(check_seconds_, 0);
}

}  // namespace veritune::harness
