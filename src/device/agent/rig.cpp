#include "device/agent/rig.h"

#include <utility>

#include "support/hash.h"

namespace veritune::agent {

using probe::Poison;
using protocol::Fault;
using protocol::Purpose;

Rig::Rig(protocol::InstallT probes, opencl::Queue* queue)
    : probes_(std::move(probes)),
      span_((probes_.probes.at(0)->expected.size() / probes_.run - 1) * probes_.pitch +
            probes_.run),
      queue_(queue),
      result_(span_ + 1, Poison::result, queue) {}

const Mirrored& Rig::argument(size_t probe, size_t position, const probe::Packing& packing) {
  const std::tuple key(probe, position, packing);
  auto found = arguments_.find(key);
  if (found == arguments_.end()) {
    Mirrored memory(packing.size(), Poison::readable, queue_);
    probe::generate(protocol::to_recipe(probes_.probes[probe]->recipes.at(position)),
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
  probe::poison(result_.inside(), Poison::result);
  result_.send();
  const double seconds = launcher(launch);
  result_.fetch();
  compare(probe, shift);
  return seconds;
}

void Rig::compare(size_t number, size_t shift) const {
  const protocol::ProbeT& probe = *probes_.probes[number];
  const std::span<const float> result = result_.inside().subspan(shift, span_);
  const auto run = static_cast<size_t>(probes_.run);
  const auto pitch = static_cast<size_t>(probes_.pitch);
  bool gaps_are_intact =
      probe::is_untouched(result_.inside().subspan(shift == 0 ? span_ : 0, 1), Poison::result);
  int64_t wrong = 0;
  size_t first = 0;
  for (size_t done = 0, at = 0; at < span_; done += run, at += pitch) {
    const auto part = [&](const std::vector<float>& all) {
      return all.empty() ? std::span<const float>() : std::span(all).subspan(done, run);
    };
    const probe::Mismatches found =
        probe::compare(result.subspan(at, run), part(probe.expected), part(probe.tolerances));
    if (wrong == 0) first = done + found.first;
    wrong += found.count;
    if (at + run < span_) {
      gaps_are_intact = gaps_are_intact &&
                        probe::is_untouched(result.subspan(at + run, pitch - run), Poison::result);
    }
  }
  if (wrong > 0) {
    const float actual = result[first / run * pitch + first % run];
    throw Faulty(
        Fault::wrong_output,
        fmt::format("{} of {} elements are wrong on the {} probe; element {} is {}, not {}", wrong,
                    probe.expected.size(), probe.name, first,
                    probe::is_poison(actual) ? "poison" : fmt::format("{}", actual),
                    probe.expected[first]),
        static_cast<int64_t>(number), static_cast<int64_t>(first));
  }
  if (!gaps_are_intact) {
    throw Faulty(Fault::stray_write, "it wrote beside its result", static_cast<int64_t>(number));
  }
}

void Rig::finish_trial() {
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
}

}  // namespace veritune::agent
