#include "runtime/backends/cuda/stream.h"

#include <optional>
#include <unordered_map>

#include "runtime/backends/cuda/memory.h"
#include "runtime/backends/cuda/transfers.h"
#include "runtime/support/error.h"

namespace pterun::cuda {
namespace {

constexpr int64_t kMostBlocksAlongX = INT32_MAX;
constexpr int64_t kMostBlocksAlongYOrZ = 65535;

}  // namespace

// Filled after it is made, so that a failure halfway frees the rest.
struct Stream::Resources {
  explicit Resources(const Driver& driver) : driver(driver) {}
  ~Resources() {
    transfers.reset();
    if (fault) driver.cuMemFreeHost(fault);
    if (event) driver.cuEventDestroy(event);
    if (stream) driver.cuStreamDestroy(stream);
  }

  const Driver& driver;
  CUstream stream = nullptr;
  CUevent event = nullptr;
  Fault* fault = nullptr;  // As the host addresses it.
  std::optional<Transfers> transfers;
  // By the address of the kernel's name.
  std::unordered_map<const char*, CUfunction> functions;
};

Stream::Scope::Scope(const Stream& stream) {
  static_assert(sizeof(Context::Scope) <= sizeof(storage_));
  new (storage_) Context::Scope(stream.gpu_.context());
}

Stream::Scope::~Scope() { std::launder(reinterpret_cast<Context::Scope*>(storage_))->~Scope(); }

Stream::Stream(Gpu& gpu) : gpu_(gpu), own_(std::make_unique<Resources>(gpu.context().driver())) {
  const Driver& driver = own_->driver;
  // A blocking stream would wait for the default one, where torch works, and it for this.
  PTERUN_CHECKED(driver, cuStreamCreate, &own_->stream, CU_STREAM_NON_BLOCKING);
  PTERUN_CHECKED(driver, cuEventCreate, &own_->event, CU_EVENT_DISABLE_TIMING);
  own_->transfers.emplace(driver, own_->stream);

  void* pinned;
  PTERUN_CHECKED(driver, cuMemHostAlloc, &pinned, sizeof(Fault), CU_MEMHOSTALLOC_DEVICEMAP);
  own_->fault = new (pinned) Fault{};
  CUdeviceptr mapped;
  PTERUN_CHECKED(driver, cuMemHostGetDevicePointer, &mapped, pinned, 0);
  fault_ = reinterpret_cast<Fault*>(mapped);
}

Stream::~Stream() { AbandonRecording(); }

void* Stream::handle() const { return own_->stream; }

void Stream::Launch(const char* name, int threads, Grid grid, const void* arguments) {
  if (grid.x <= 0 || grid.y <= 0 || grid.z <= 0) return;
  if (grid.x > kMostBlocksAlongX || std::max(grid.y, grid.z) > kMostBlocksAlongYOrZ) {
    Throw(PTERUN_ERROR_LIMIT, "the tensors are too large for the GPU: ", name, " would need ",
          grid.x, " x ", grid.y, " x ", grid.z, " blocks; use smaller ones, or the CPU");
  }
  CUfunction& function = own_->functions[name];
  if (!function) function = gpu_.context().Function(name);
  void* parameters[] = {const_cast<void*>(arguments)};
  PTERUN_CHECKED(own_->driver, cuLaunchKernel, function, grid.x, grid.y, grid.z, threads, 1, 1, 0,
                 own_->stream, parameters, nullptr);
}

void Stream::CopyBytes(void* to, const void* from, int64_t bytes) {
  if (bytes == 0 || to == from) return;
  PTERUN_CHECKED(own_->driver, cuMemcpyDtoDAsync, Address(to), Address(from), bytes, own_->stream);
}

void Stream::Zero(void* data, int64_t bytes) {
  if (bytes == 0) return;
  PTERUN_CHECKED(own_->driver, cuMemsetD8Async, Address(data), 0, bytes, own_->stream);
}

void Stream::Upload(void* to, const void* from, int64_t bytes) {
  RefuseWhileRecording("an upload");
  if (bytes > 0) own_->transfers->Upload(to, from, bytes);
}

void Stream::Download(void* to, const void* from, int64_t bytes) {
  RefuseWhileRecording("a download");
  if (bytes > 0) own_->transfers->Download(to, from, bytes);
}

void Stream::Wait() {
  // A call that fails while it is being recorded ends here.
  AbandonRecording();
  own_->transfers->Finish();
  if (!own_->fault->is_set) return;
  const Fault fault = std::exchange(*own_->fault, {});
  Throw(PTERUN_ERROR_EXECUTION, "index ", fault.index, " is out of range for size ", fault.size);
}

void Stream::Follow(void* callers_stream) {
  RefuseWhileRecording("a wait for the caller's stream");
  const Driver& driver = own_->driver;
  // 1 and 2 are CU_STREAM_LEGACY and CU_STREAM_PER_THREAD, as in DLPack.
  const CUstream theirs = callers_stream ? static_cast<CUstream>(callers_stream) : CU_STREAM_LEGACY;
  CUstreamCaptureStatus status;
  PTERUN_CHECKED(driver, cuStreamIsCapturing, theirs, &status);
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) {
    Throw(PTERUN_ERROR_STATE,
          "the caller's stream is capturing a CUDA graph, but a call waits for ",
          "its results; call outside the capture, since pterun replays graphs of its own");
  }
  PTERUN_CHECKED(driver, cuEventRecord, own_->event, theirs);
  PTERUN_CHECKED(driver, cuStreamWaitEvent, own_->stream, own_->event, 0);
}

void Stream::BeginRecording() {
  RefuseWhileRecording("another recording");
  gpu_.memory().BeginCapture();
  // The stricter modes would forbid other code in the process to allocate meanwhile.
  const CUresult result =
      own_->driver.cuStreamBeginCapture(own_->stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  is_recording_ = result == CUDA_SUCCESS;
  if (!is_recording_) gpu_.memory().EndCapture();
  own_->driver.Check(result, "cuStreamBeginCapture");
}

void* Stream::EndRecording() {
  if (!is_recording_) Throw(PTERUN_ERROR_STATE, "the stream is not recording");
  const Driver& driver = own_->driver;
  // Even if it fails, this leaves the stream as it was before the capture.
  CUgraph graph = nullptr;
  const CUresult ended = driver.cuStreamEndCapture(own_->stream, &graph);
  is_recording_ = false;
  gpu_.memory().EndCapture();
  driver.Check(ended, "cuStreamEndCapture");

  CUgraphExec recording = nullptr;
  const CUresult instantiated = driver.cuGraphInstantiateWithFlags(&recording, graph, 0);
  driver.cuGraphDestroy(graph);
  driver.Check(instantiated, "cuGraphInstantiate");
  return recording;
}

void Stream::Replay(void* recording) {
  PTERUN_CHECKED(own_->driver, cuGraphLaunch, static_cast<CUgraphExec>(recording), own_->stream);
}

void Stream::RefuseWhileRecording(const char* what) const {
  if (is_recording_) Throw(PTERUN_ERROR_STATE, what, " cannot be recorded");
}

void Stream::AbandonRecording() {
  if (!std::exchange(is_recording_, false)) return;
  CUgraph graph = nullptr;
  own_->driver.cuStreamEndCapture(own_->stream, &graph);
  if (graph) own_->driver.cuGraphDestroy(graph);
  gpu_.memory().EndCapture();
}

}  // namespace pterun::cuda
