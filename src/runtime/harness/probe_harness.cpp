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

const Mirrored& ProbeHarness::argument(size_t probe, size_t position,
                                       const probe::Packing& packing) {
  const std::tuple key(probe, position, packing);
  auto found = arguments_.find(key);
  if (found == arguments_.end()) {
    const DType dtype = format::dtype_of(probes_, position);
    Mirrored memory(packing.size(), size_of(dtype), Poison::readable, queue_);
    fill(chunks_, memory, format::to_recipe(probes_.probes[probe]->recipes.at(position)), dtype,
         probes_.sizes.at(position), packing);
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
  const size_t probe = is_timed ? 0 : round % probes_.probes.size();
  // A slice of a Concat is aligned to its elements only, so some launches are too.
  const size_t shift = !is_timed && round % 5 == 4 ? 1 : 0;

  Launch launch{{}, probes_.weights, result_, shift, purpose, round == 0};
  for (const auto& packing : code.packings) {
    launch.arguments.push_back(
        &argument(probe, launch.arguments.size(), format::to_packing(*packing)));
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

ProbeHarness::Findings ProbeHarness::examine(const Tensor& expected,
                                             std::span<const float> tolerances, size_t shift,
                                             size_t first, size_t count) const {
  const size_t width = result_.width();
  const std::span<const std::byte> actual = result_.inside().subspan(shift * width);
  const auto run = static_cast<size_t>(probes_.run);
  const auto pitch = static_cast<size_t>(probes_.pitch);
  Findings findings;
  for (size_t done = first, length = 0; done < first + count; done += length) {
    length = std::min(run - done % run, first + count - done);
    const size_t at = done / run * pitch + done % run;
    const probe::Mismatches found =
        probe::compare(expected.dtype(), actual.subspan(at * width, length * width),
                       expected.bytes().subspan(done * width, length * width),
                       tolerances.empty() ? tolerances : tolerances.subspan(done, length));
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
  const std::vector<Findings> shares =
      chunks_.collect(expected.size(), expected.bytes().size(), [&](size_t first, size_t count) {
        return examine(expected, probe.tolerances, shift, first, count);
      });
  bool gaps_are_intact = true;
  int64_t wrong = 0;
  size_t first = 0;
  for (const Findings& share : shares) {
    if (wrong == 0) first = share.wrong.first;
    wrong += share.wrong.count;
    gaps_are_intact = gaps_are_intact && share.gaps_are_intact;
  }
  if (wrong > 0) {
    Scalar actual{expected.dtype()};
    const std::span<std::byte> found = elements(shift + first / run * pitch + first % run, 1);
    std::memcpy(&actual.bits, found.data(), width);
    const bool is_poison = actual.dtype == DType::float32 ? probe::is_poison(actual.as<float>())
                                                          : result_.is_untouched(found);
    throw KernelFault(
        Fault::wrong_output,
        fmt::format("{} of {} elements are wrong on the {} probe; element {} is {}, not {}", wrong,
                    expected.size(), probe.name, first, is_poison ? "poison" : to_string(actual),
                    to_string(expected.element(static_cast<int64_t>(first)))),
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

double ProbeHarness::finish_trial() {
  const Stopwatch checking;
  if (!result_.guards_are_intact())
    throw KernelFault(Fault::stray_write, "it wrote outside its result");
  for (const auto& [key, argument] : arguments_) {
    if (!argument.was_used) continue;
    argument.memory.fetch();
    if (checksum_of(argument.memory) != argument.checksum) {
      throw KernelFault(Fault::input_modified,
                        fmt::format("it changed argument {}", std::get<1>(key)),
                        static_cast<int64_t>(std::get<0>(key)));
    }
  }
  // The next trial most likely times the first probe again, against the same incumbent.
  std::erase_if(arguments_, [](const auto& entry) {
    return std::get<0>(entry.first) != 0 || !entry.second.was_used;
  });
  for (auto& [key, argument] : arguments_) argument.was_used = false;
  return std::exchange(check_seconds_, 0) + checking.seconds();
}

}  // namespace veritune::harness
