// An event holds the time at which its stream reached it.
#include "driver.h"

// Older drivers have this only under its plain name, which the header maps to a later one.
#undef cuEventElapsedTime
extern "C" [[gnu::visibility("default")]] CUresult cuEventElapsedTime(float*, CUevent, CUevent);

using namespace emulated_cuda;

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return with_context([&](Context& context) {
    require((flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) == 0);
    create(context.events, handle, Event{(flags & CU_EVENT_DISABLE_TIMING) == 0});
  });
}

CUresult cuEventDestroy(CUevent handle) {
  return with_context([&](Context& context) {
    require(context.events.erase(handle) > 0, CUDA_ERROR_INVALID_HANDLE);
  });
}

CUresult cuEventRecord(CUevent event_handle, CUstream stream_handle) {
  return with_context([&](Context& context) {
    Event& event = find(context.events, event_handle);
    Stream& stream = find(context.streams, stream_handle);
    const auto recording = std::make_shared<Recording>(Recording{stream.capture.has_value()});
    enqueue(stream, [recording](Context&) {
      recording->time = std::chrono::steady_clock::now();
      return CUDA_SUCCESS;
    });
    event.last = recording;
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return with_context([&](Context& context) {
    require(milliseconds != nullptr);
    const auto time_of = [&](CUevent handle) {
      const Event& event = find(context.events, handle);
      require(event.has_timing && event.last, CUDA_ERROR_INVALID_HANDLE);
      require(!event.last->is_captured, CUDA_ERROR_CAPTURED_EVENT);
      return event.last->time;
    };
    const auto first = time_of(start);
    const auto last = time_of(end);
    if (!first || !last) throw CUDA_ERROR_NOT_READY;
    *milliseconds = std::chrono::duration<float, std::milli>(*last - *first).count();
  });
}
