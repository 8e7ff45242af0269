#include "device/agent/rig.h"

#include <utility>

#include "support/clock.h"
#include "support/hash.h"

namespace veritune::agent {

using probe::Poison;
using protocol::Fault;
using protocol::Purpose;

Rig::Rig(protocol::InstallT probes, opencl::Queue* queue)
    : probes_(std::move(probes)),
      span_((protocol::answer_of(probes_, 0).size() / probes_.run - 1) * probes_.pitch +
            probes_.run),
      queue_(queue),
      result_(span_ + 1, size_of(protocol::result_dtype(probes_)), Poison::result, queue) {}

const Mirrored& Rig::argument(size_t probe, size_t position, const probe::Packing& packing) {
  const std::tuple key(probe, position, packing);
  auto found = arguments_.find(key);
  if (found == arguments_.end()) {
    const DType dtype = protocol::dtype_of(probes_, position);
    Mirrored memory(packing.size(), size_of(dtype), Poison::readable, queue_);
    probe::generate(protocol::to_recipe(probes_.probes[probe]->recipes.at(position)), dtype,
                    probes_.sizes.at(position), packing, memory.inside());
    memory.send();
    const uint64_t sum = checksum(memory.bytes());
    found = arguments_.emplace(key, Argument{std::move(memory), sum}).first;
  }
  found->second.was_used = true;
  return found->second.memory;
}

double Rig::launch(const format::CodeT& code, const Launcher& launcher, int round,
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
  probe::poison(result_.inside(), result_.width(), Poison::result);
  result_.send();
  check_seconds_ += checking.seconds();
  const double seconds = launcher(launch);
  checking = {};
  result_.fetch();
  compare(probe, shift);
  check_seconds_ += checking.seconds();
  return seconds;
}

void Rig::compare(size_t number, size_t shift) const {
  const protocol::ProbeT& probe = *probes_.probes[number];
  const Tensor expected = protocol::answer_of(probes_, number);
  const size_t width = result_.width();
  const auto elements = [&](size_t first, size_t count) {
    return result_.inside().subspan(first * width, count * width);
  };
  const auto run = static_cast<size_t>(probes_.run);
  const auto pitch = static_cast<size_t>(probes_.pitch);
  bool gaps_are_intact = result_.is_untouched(elements(shift == 0 ? span_ : 0, 1));
  int64_t wrong = 0;
  size_t first = 0;
  for (size_t done = 0, at = 0; at < span_; done += run, at += pitch) {
    const std::span<const float> tolerances = probe.tolerances;
    const probe::Mismatches found =
        probe::compare(expected.dtype(), elements(shift + at, run),
                       expected.bytes().subspan(done * width, run * width),
                       tolerances.empty() ? tolerances : tolerances.subspan(done, run));
    if (wrong == 0) first = done + found.first;
    wrong += found.count;
    if (at + run < span_) {
      gaps_are_intact =
          gaps_are_intact && result_.is_untouched(elements(shift + at + run, pitch - run));
    }
  }
  if (wrong > 0) {
    Scalar actual{expected.dtype()};
    const std::span<std::byte> found = elements(shift + first / run * pitch + first % run, 1);
    std::memcpy(&actual.bits, found.data(), width);
    const bool is_poison = actual.dtype == DType::float32 ? probe::is_poison(actual.as<float>())
                                                          : result_.is_untouched(found);
    throw Faulty(
        Fault::wrong_output,
        fmt::format("{} of {} elements are wrong on the {} probe; element {} is {}, not {}", wrong,
                    expected.size(), probe.name, first, is_poison ? "poison" : to_string(actual),
                    to_string(expected.element(static_cast<int64_t>(first)))),
        static_cast<int64_t>(number), static_cast<int64_t>(first));
  }
  if (!gaps_are_intact) {
    throw Faulty(Fault::stray_write, "it wrote beside its result", static_cast<int64_t>(number));
  }
}

double Rig::finish_trial() {
  const Stopwatch checking;
  if (!result_.guards_are_intact()) throw Faulty(Fault::stray_write, "it wrote outside its result");
  for (const auto& [key, argument] : arguments_) {
    if (!argument.was_used) continue;
    argument.memory.fetch();
    if (checksum(argument.memory.bytes()) != argument.checksum) {
      throw Faulty(Fault::input_modified, fmt::format("it changed argument {}", std::get<1>(key)),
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

}  // namespace veritune::agent
