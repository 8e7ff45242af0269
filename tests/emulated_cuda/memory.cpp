// Device memory, and copies to and from it.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "driver.h"
#include "settings.h"

namespace emulated_cuda {
namespace {

constexpr size_t alignment = 256;
constexpr size_t guard_bytes = 1 << 20;
/// No address with this bit can be mapped, so the host faults if it follows a device's pointer.
constexpr CUdeviceptr device_bit = CUdeviceptr{1} << 54;

size_t round_up(size_t size, size_t unit) {
  return (size + unit - 1) / unit * unit;
}

/// The bytes end as near to the inaccessible page after them as their alignment allows.
Allocation allocate(size_t size) {
  const size_t usable = round_up(size, getpagesize());
  const size_t total = usable + 2 * guard_bytes;
  void* mapping = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(mapping != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  char* pages = static_cast<char*>(mapping) + guard_bytes;
  const std::shared_ptr<char> bytes(pages + usable - round_up(size, alignment),
                                    [=](char*) { munmap(mapping, total); });
  require(mprotect(pages, usable, PROT_READ | PROT_WRITE) == 0, CUDA_ERROR_OUT_OF_MEMORY);
  std::memset(pages, 0xcd, usable);
  return {bytes, size};
}

/// Null unless the whole range lies in one allocation.
char* find_range(const Context& context, CUdeviceptr address, size_t size) {
  const auto next = context.allocations.upper_bound(address);
  if (next == context.allocations.begin()) return nullptr;
  const auto& [begin, allocation] = *std::prev(next);
  const bool fits = size <= allocation.size && address - begin <= allocation.size - size;
  return fits ? allocation.bytes.get() + (address - begin) : nullptr;
}

/// `copy` gets the device's bytes. It touches the host's as late as NVIDIA's documents allow.
CUresult enqueue_copy(const char* word, CUdeviceptr address, const void* host, size_t size,
                      CUstream handle, const std::function<void(char*)>& copy) {
  return with_context([&](Context& context) {
    Stream& stream = find(context.streams, handle);
    if (size == 0) return;
    require(host != nullptr && find_range(context, address, size) != nullptr);
    enqueue(stream, [=](Context& owner) {
      char* bytes = find_range(owner, address, size);  // a graph may outlive them
      if (bytes == nullptr) return CUDA_ERROR_ILLEGAL_ADDRESS;
      copy(bytes);
      return CUDA_SUCCESS;
    });
    settings::log(word);
  });
}

}  // namespace

void* host_address(const Context& context, CUdeviceptr address) {
  if (char* bytes = find_range(context, address, 0)) return bytes;
  return reinterpret_cast<void*>(address | device_bit);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace emulated_cuda

using namespace emulated_cuda;

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return with_context([&](Context& context) {
    require(address != nullptr && size > 0);
    require_no_capture();
    require(size <= total_memory - context.allocated, CUDA_ERROR_OUT_OF_MEMORY);
    const Allocation allocation = allocate(size);
    *address = reinterpret_cast<uintptr_t>(allocation.bytes.get()) | device_bit;
    context.allocations.emplace(*address, allocation);
    context.allocated += size;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return with_context([&](Context& context) {
    const size_t size = find(context.allocations, address, CUDA_ERROR_INVALID_VALUE).size;
    require_no_capture();
    finish_all(context);
    context.allocations.erase(address);
    context.allocated -= size;
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return enqueue_copy("write", to, from, size, stream,
                      [=](char* bytes) { std::memcpy(bytes, from, size); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return enqueue_copy("read", from, to, size, stream,
                      [=](const char* bytes) { std::memcpy(to, bytes, size); });
}
