// The device "cuda": the table of pterun/device.h, over Gpu, Memory and Stream.

#include "pterun/backend_cuda.h"
#include "pterun/device.h"
#include "runtime/backends/cuda/copy.h"
#include "runtime/backends/cuda/cublas_library.h"
#include "runtime/backends/cuda/memory.h"
#include "runtime/backends/cuda/operator.h"
#include "runtime/backends/cuda/passes/passes.h"

namespace pterun::cuda {
namespace {

template <typename Body>
pterun_error* OnGpu(void* context, const Body& body) {
  return Guard([&] {
    Gpu& gpu = *static_cast<Gpu*>(context);
    const Context::Scope scope(gpu.context());
    body(gpu);
  });
}

template <typename Body>
pterun_error* OnStream(void* handle, const Body& body) {
  Stream& stream = *static_cast<Stream*>(handle);
  return OnGpu(&stream.gpu(), [&](Gpu&) { body(stream); });
}

// Freeing fails in a forked child, after the driver has shut down, or when the context is lost. In
// each case there is nothing left to free.
template <typename Body>
void FreeOnGpu(void* context, const Body& body) {
  pterun_error_free(OnGpu(context, body));
}

constexpr pterun_device kDevice = {
    .struct_size = sizeof(pterun_device),
    .name = "cuda",
    .variant = nullptr,
    .user_data = nullptr,
    .open = [](void*, int32_t index,
               void** context) { return Guard([&] { *context = &Gpu::Open(index); }); },
    .find_kernel = FindKernel,

    .allocate =
        [](void* context, size_t bytes, void** data) {
          return OnGpu(context, [&](Gpu& gpu) { *data = gpu.memory().Allocate(bytes); });
        },
    .deallocate =
        [](void* context, void* data) {
          FreeOnGpu(context, [&](Gpu& gpu) { gpu.memory().Free(data); });
        },

    .new_stream =
        [](void* context, void** stream) {
          return OnGpu(context, [&](Gpu& gpu) { *stream = new Stream(gpu); });
        },
    .free_stream =
        [](void* handle) {
          pterun_error_free(OnStream(handle, [](Stream& stream) { delete &stream; }));
        },
    .wait = [](void* handle) { return OnStream(handle, [](Stream& stream) { stream.Wait(); }); },

    .upload =
        [](void* handle, void* to, const void* from, size_t bytes) {
          return OnStream(handle, [&](Stream& stream) { stream.Upload(to, from, bytes); });
        },
    .download =
        [](void* handle, void* to, const void* from, size_t bytes) {
          return OnStream(handle, [&](Stream& stream) { stream.Download(to, from, bytes); });
        },
    .copy =
        [](void* handle, const pterun_tensor* to, const pterun_tensor* from) {
          return OnStream(handle, [&](Stream& stream) { CopyTensor(stream, *to, *from); });
        },
    .zero =
        [](void* handle, void* data, size_t bytes) {
          return OnStream(handle, [&](Stream& stream) { stream.Zero(data, bytes); });
        },

    .begin_recording =
        [](void* handle) {
          return OnStream(handle, [](Stream& stream) { stream.BeginRecording(); });
        },
    .end_recording =
        [](void* handle, void** recording) {
          return OnStream(handle, [&](Stream& stream) { *recording = stream.EndRecording(); });
        },
    .replay =
        [](void* handle, void* recording) {
          return OnStream(handle, [&](Stream& stream) { stream.Replay(recording); });
        },
    .free_recording =
        [](void* context, void* recording) {
          FreeOnGpu(context, [&](Gpu& gpu) {
            gpu.context().driver().cuGraphExecDestroy(static_cast<CUgraphExec>(recording));
          });
        },

    .follow =
        [](void* handle, void* callers_stream) {
          return OnStream(handle, [&](Stream& stream) { stream.Follow(callers_stream); });
        },
    .allocate_output =
        [](void* context, size_t bytes, void** data) {
          return OnGpu(context, [&](Gpu& gpu) { *data = gpu.memory().AllocateOutput(bytes); });
        },
    .deallocate_output =
        [](void* context, void* data) {
          FreeOnGpu(context, [&](Gpu& gpu) { gpu.memory().FreeOutput(data); });
        },
};

[[maybe_unused]] const bool kAtLoad = (pterun_plugin_start(pterun_register_backend_cuda), true);

}  // namespace
}  // namespace pterun::cuda

pterun_error* pterun_register_backend_cuda(void) {
  return pterun::Guard([] {
    // First, so that the wheel of another CUDA line is refused before it has added anything.
    pterun::Check(pterun_register_device(&pterun::cuda::kDevice));
    pterun::cuda::DefineOwnOperators();
    pterun::cuda::RegisterPasses();
  });
}

pterun_error* pterun_cuda_add_package_folder(const char* folder) {
  return pterun::Guard([&] { pterun::cuda::AddPackageFolder(folder); });
}
