// Capturing a stream's work, and launching it again.
#include "driver.h"
#include "settings.h"

namespace emulated_cuda {
namespace {

bool is_this_threads(const Capture& capture) {
  return pthread_equal(capture.thread, pthread_self()) != 0;
}

bool restricts_this_thread(const Capture& capture) {
  return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
         (capture.mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL && is_this_threads(capture));
}

template <typename Handle>
CUresult destroy_graph(std::map<Handle, Graph> Driver::* graphs, Handle handle) {
  return with_driver([&] { require((driver().*graphs).erase(handle) > 0); });
}

}  // namespace

void require_no_capture() {
  for (auto& [device, context] : driver().contexts) {
    for (auto& [handle, stream] : context.streams) {
      if (!stream.capture || !restricts_this_thread(*stream.capture)) continue;
      stream.capture->is_invalidated = true;
      throw CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
  }
}

}  // namespace emulated_cuda

using namespace emulated_cuda;

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return with_context([&](Context& context) {
    Stream& stream = find(context.streams, handle);
    require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    require(!stream.capture, CUDA_ERROR_ILLEGAL_STATE);
    stream.capture = Capture{mode, pthread_self()};
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return with_context([&](Context& context) {
    Stream& stream = find(context.streams, handle);
    require(graph != nullptr);
    *graph = nullptr;
    if (!stream.capture) throw CUDA_ERROR_ILLEGAL_STATE;
    const Capture capture = std::move(*stream.capture);
    stream.capture.reset();
    require(capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED || is_this_threads(capture),
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    require(!capture.is_invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    create(driver().graphs, graph, Graph{&context, capture.work});
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long flags) {
  return with_context([&](Context&) {
    require(flags == 0);
    create(driver().executables, executable,
           find(driver().graphs, graph, CUDA_ERROR_INVALID_VALUE));
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle) {
  return with_context([&](Context& context) {
    const Graph& graph = find(driver().executables, executable, CUDA_ERROR_INVALID_VALUE);
    require(graph.context == &context);
    Stream& stream = find(context.streams, handle);
    require(!stream.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    for (const Work& work : graph.work) enqueue(stream, work);
    settings::log("graph");
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return destroy_graph(&Driver::graphs, graph);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return destroy_graph(&Driver::executables, executable);
}
