// The driver's functions for streams, events, captures and graphs.

#include <algorithm>
#include <set>

#include "tests/cuda/driver/api.h"

using namespace test_driver;

struct CUevent_st {
  CUcontext context;
  Position position = {};
  bool is_captured = false;
};

struct CUgraph_st {
  CUcontext context;
  std::vector<Task> tasks;
};

struct CUgraphExec_st : CUgraph_st {};

namespace {

auto& live_handles = *new std::set<const void*>;
thread_local CUstreamCaptureMode threads_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

template <typename T>
T* Keep(T* handle) {
  live_handles.insert(handle);
  return handle;
}

template <typename T>
T& Live(T* handle) {
  Require(live_handles.contains(handle), "the handle is not valid", CUDA_ERROR_INVALID_HANDLE);
  return *handle;
}

template <typename T>
void Destroy(T* handle) {
  live_handles.erase(&Live(handle));
  delete handle;
}

bool IsLegacy(const Stream& stream) { return &stream == stream.context->streams[0].get(); }

[[noreturn]] void Invalidate(Stream& stream, CUresult error, const char* problem) {
  stream.capture->is_invalid = true;
  Refuse(error, problem);
}

// Work on the legacy stream and on a blocking one waits for all that the other has.
void OrderWithLegacyStream(Stream& stream, Task& task) {
  if (!stream.is_blocking) return;
  for (const auto& other : stream.context->streams) {
    if (!other->is_blocking || IsLegacy(*other) == IsLegacy(stream)) continue;
    if (other->capture) {
      Invalidate(*other, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                 "the legacy stream would wait for one that is being captured");
    }
    if (!other->pending.empty()) task.after.push_back(other->End());
  }
}

void Push(Stream& stream, Task task) {
  if (stream.capture) {
    if (stream.capture->is_invalid) throw CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    stream.capture->tasks.push_back(std::move(task));
    return;
  }
  OrderWithLegacyStream(stream, task);
  stream.pending.push_back(std::move(task));
  if (settings.blocking) Finish(stream.End());
}

bool IsReached(const Position& position) {
  return !position.stream || position.stream->done >= position.count;
}

// The work is done by the next query, so that polling ends.
void Query(const Position& position) {
  if (IsReached(position)) return;
  Finish(position);
  throw CUDA_ERROR_NOT_READY;
}

const Position& PositionToWaitFor(CUevent event) {
  Require(!Live(event).is_captured, "the event was recorded in a capture",
          CUDA_ERROR_CAPTURED_EVENT);
  return event->position;
}

}  // namespace

namespace test_driver {

Stream& NewStream(Context& context, bool is_blocking) {
  std::erase_if(context.streams,
                [](const auto& stream) { return stream->is_destroyed && stream->pending.empty(); });
  Stream& stream = *context.streams.emplace_back(std::make_shared<Stream>());
  stream.context = &context;
  stream.is_blocking = is_blocking;
  return *Keep(&stream);
}

Stream& FindStream(CUstream handle) {
  if (!handle || handle == CU_STREAM_LEGACY) return *Current().streams[0];
  return handle == CU_STREAM_PER_THREAD ? *Current().streams[1] : Live(handle);
}

void Enqueue(CUstream handle, Task task) {
  Stream& stream = FindStream(handle);
  Require(stream.context == &Current(), "the stream is not the current context's",
          CUDA_ERROR_INVALID_HANDLE);
  Push(stream, std::move(task));
}

void Finish(const Position& position) {
  if (IsReached(position)) return;
  const DeviceAccess access;
  for (Stream& stream = *position.stream; stream.done < position.count; ++stream.done) {
    const Task task = std::move(stream.pending.front());
    stream.pending.pop_front();
    for (const Position& earlier : task.after) Finish(earlier);
    if (!stream.context->error) task.run();
  }
}

void Synchronize(CUstream handle) {
  Stream& stream = FindStream(handle);
  RequireNotCapturing(stream);
  if (IsLegacy(stream)) Push(stream, {});
  Finish(stream.End());
  if (stream.context->error) throw stream.context->error;
}

void RequireSafeFromCaptures() {
  if (threads_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (const Context& context : contexts) {
    for (const auto& stream : context.streams) {
      const auto& capture = stream->capture;
      if (!capture || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
      if (capture->thread == std::this_thread::get_id() ||
          (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && threads_mode == capture->mode)) {
        Invalidate(*stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a capture forbids this call");
      }
    }
  }
}

void RequireNotCapturing(Stream& stream) {
  if (!stream.capture) return;
  Invalidate(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured");
}

}  // namespace test_driver

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return Call(__func__, Needs::kContext, [&] {
    Require(flags <= CU_STREAM_NON_BLOCKING, "unknown flags");
    *stream = &NewStream(Current(), flags != CU_STREAM_NON_BLOCKING);
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return Call(__func__, Needs::kContext, [&] {
    RequireNotCapturing(Live(stream));
    stream->is_destroyed = true;
    live_handles.erase(stream);
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return Call(__func__, Needs::kContext, [&] {
    RequireSafeFromCaptures();
    Synchronize(stream);
  });
}

CUresult cuStreamQuery(CUstream stream) {
  return Call(__func__, Needs::kContext, [&] {
    RequireSafeFromCaptures();
    RequireNotCapturing(FindStream(stream));
    Query(FindStream(stream).End());
  });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
  return Call(__func__, Needs::kContext, [&] {
    Require(!flags && !Live(event).is_captured, "the test driver captures one stream at a time");
    Stream& stream = FindStream(handle);
    if (stream.capture) {
      Invalidate(stream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "the event is outside the capture");
    }
    Push(stream, {.after = {event->position}});
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return Call(__func__, Needs::kContext, [&] { Enqueue(stream, {[=] { function(data); }}); });
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  return Call(__func__, Needs::kContext, [&] { *event = Keep(new CUevent_st{&Current()}); });
}

CUresult cuEventDestroy(CUevent event) {
  return Call(__func__, Needs::kInit, [&] { Destroy(event); });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  return Call(__func__, Needs::kContext, [&] {
    Stream& stream = FindStream(handle);
    Require(Live(event).context == stream.context, "the event and the stream differ in context",
            CUDA_ERROR_INVALID_HANDLE);
    Push(stream, {});
    *event = {stream.context, stream.End(), stream.capture.has_value()};
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return Call(__func__, Needs::kContext, [&] {
    RequireSafeFromCaptures();
    Finish(PositionToWaitFor(event));
    if (event->context->error) throw event->context->error;
  });
}

CUresult cuEventQuery(CUevent event) {
  return Call(__func__, Needs::kContext, [&] {
    RequireSafeFromCaptures();
    Query(PositionToWaitFor(event));
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return Call(__func__, Needs::kInit, [&] { std::swap(*mode, threads_mode); });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return Call(__func__, Needs::kContext, [&] {
    Stream& stream = FindStream(handle);
    Require(!IsLegacy(stream), "the legacy stream cannot be captured",
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    Require(!stream.capture, "it is being captured already", CUDA_ERROR_ILLEGAL_STATE);
    stream.capture = Capture{mode, std::this_thread::get_id()};
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return Call(__func__, Needs::kContext, [&] {
    const Stream& stream = FindStream(handle);
    for (const auto& other : stream.context->streams) {
      if (IsLegacy(stream) && other->is_blocking && other->capture) {
        throw CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
      }
    }
    *status = !stream.capture              ? CU_STREAM_CAPTURE_STATUS_NONE
              : stream.capture->is_invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                           : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  const Lock lock;
  bool has_run = false;
  const CUresult result = Call(__func__, Needs::kContext, [&] {
    has_run = true;
    Stream& stream = FindStream(handle);
    Require(stream.capture.has_value(), "it is not being captured", CUDA_ERROR_ILLEGAL_STATE);
    Require(stream.capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                stream.capture->thread == std::this_thread::get_id(),
            "another thread began the capture", CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    Capture capture = *std::exchange(stream.capture, std::nullopt);
    if (capture.is_invalid) throw CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    *graph = Keep(new CUgraph_st{stream.context, std::move(capture.tasks)});
  });
  if (result) *graph = nullptr;
  // A failure that a test asked for ends the capture too.
  if (!has_run && live_handles.contains(handle)) handle->capture.reset();
  return result;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return Call(__func__, Needs::kContext,
              [&] { *executable = Keep(new CUgraphExec_st{Live(graph)}); });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return Call(__func__, Needs::kContext, [&] {
    Require(Live(executable).context == &Current(), "the graph is not the current context's");
    RequireNotCapturing(FindStream(stream));
    for (const Task& task : executable->tasks) Enqueue(stream, task);
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return Call(__func__, Needs::kInit, [&] { Destroy(graph); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return Call(__func__, Needs::kInit, [&] { Destroy(executable); });
}
