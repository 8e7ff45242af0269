#include "faults.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "settings.h"

namespace faulty_driver {
namespace {

using Bits = std::vector<uint32_t>;

Bits read(const Launch& launch, cl_mem buffer) {
  size_t bytes = 0;
  launch.driver.clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof bytes, &bytes, nullptr);
  Bits bits(bytes / 4);
  launch.driver.clEnqueueReadBuffer(launch.queue, buffer, CL_TRUE, 0, bytes, bits.data(), 0,
                                    nullptr, nullptr);
  return bits;
}

void write(const Launch& launch, cl_mem buffer, const Bits& bits) {
  launch.driver.clEnqueueWriteBuffer(launch.queue, buffer, CL_TRUE, 0, bits.size() * 4, bits.data(),
                                     0, nullptr, nullptr);
}

/// Runs the kernel, and then spoils one of the elements that it changed, or one beside them.
cl_int spoil_one_element(const std::string& fault, const Launch& launch) {
  const Bits before = read(launch, launch.buffers.back());
  const cl_int status = launch.run(launch.groups);
  Bits after = read(launch, launch.buffers.back());
  std::vector<size_t> changed;
  for (size_t i = 0; i < after.size(); ++i) {
    if (after[i] != before[i]) changed.push_back(i);
  }
  if (changed.empty()) return status;
  const size_t victim = changed[changed.size() * 5 / 8];
  if (fault == "lost") {
    after[victim] = before[victim];
  } else if (fault == "stray") {
    after[std::min(changed.back() + 2, after.size() - 1)] = 0;
  } else {
    after[victim] = std::bit_cast<uint32_t>(std::bit_cast<float>(after[victim]) * 1.01F + 0.01F);
  }
  write(launch, launch.buffers.back(), after);
  return status;
}

/// The kernel sees its operands with 10 bits of mantissa, as in TF32.
cl_int narrow_operands(const Launch& launch) {
  const auto narrowed = [](uint32_t bits) {
    return std::isfinite(std::bit_cast<float>(bits)) ? (bits + 0x1000) & 0xffffe000 : bits;
  };
  std::vector<cl_mem> buffers = launch.buffers;
  std::ranges::sort(buffers);
  buffers.erase(std::ranges::unique(buffers).begin(), buffers.end());
  std::vector<Bits> originals;
  for (cl_mem buffer : buffers) {
    Bits bits = originals.emplace_back(read(launch, buffer));
    std::ranges::transform(bits, bits.begin(), narrowed);
    write(launch, buffer, bits);
  }
  const cl_int status = launch.run(launch.groups);
  for (size_t number = 0; number < buffers.size(); ++number) {
    Bits bits = read(launch, buffers[number]);
    for (size_t i = 0; i < bits.size(); ++i) {
      if (bits[i] == narrowed(originals[number][i])) bits[i] = originals[number][i];
    }
    write(launch, buffers[number], bits);
  }
  return status;
}

}  // namespace

std::string fault_of(const std::string& source, size_t local_size) {
  std::istringstream required(settings().containing);
  for (std::string part; std::getline(required, part, '|');) {
    if (source.find(part) == std::string::npos) return "";
  }
  const std::string key = settings().seed + " " + std::to_string(local_size) + source;
  std::seed_seq seeds(key.begin(), key.end());
  std::mt19937 random(seeds);
  if (static_cast<double>(random()) * 0x1p-32 >= settings().share) return "";
  return settings().kinds[random() % settings().kinds.size()];
}

cl_int launch_with_fault(const std::string& fault, const Launch& launch) {
  // A count would strike every third launch, which is easier to catch than chance is.
  static std::mt19937 chance(std::stoul(settings().seed));
  if (fault == "skip") return launch.run(0);
  if (fault == "half") return launch.run(launch.groups / 2);
  if (fault == "narrow") return narrow_operands(launch);
  if (fault == "crash") std::abort();
  while (fault == "hang") pause();
  if (fault == "flaky" && chance() % 3 != 0) return launch.run(launch.groups);
  if (fault == "input") {
    Bits bits = read(launch, launch.buffers.front());
    bits.front() = 0;
    write(launch, launch.buffers.front(), bits);
    return launch.run(launch.groups);
  }
  return spoil_one_element(fault, launch);
}

}  // namespace faulty_driver
