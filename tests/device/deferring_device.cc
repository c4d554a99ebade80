// The device "test". The host cannot touch its memory, and its streams do nothing until they are
// waited for. Then they run the CPU's kernels, so its answers must be the CPU's.
//
// The index chooses its behaviour: see Mode.

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "pterun/device.h"
#include "pterun/operator.h"

namespace {

enum Mode : intptr_t {
  kAllKernels,
  kHalfOfKernels,
  kOtherHalf,
  kNoKernels,
  // These show that the tests would notice a runtime that left out a wait, or a copy.
  kIgnoresWaits,
  kRunsOnHost,
  kModes
};

pterun_error* Fail(const char* message) {
  return pterun_error_new(PTERUN_ERROR_EXECUTION, message);
}

struct Work {
  std::vector<const void*> addresses;  // Those that must be the device's.
  std::function<pterun_error*()> run;
};

struct Stream {
  Mode mode;
  std::vector<Work> queue;
  size_t recording_from = 0;
};

// Addresses are never used twice, so a stale one is never valid.
constexpr size_t kRegionBytes = size_t{1} << 36, kPage = 4096;
char* const region = static_cast<char*>(
    mmap(nullptr, kRegionBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));

std::mutex mutex;
size_t used_bytes = 0;
std::map<const char*, size_t> allocations;
std::atomic<int64_t> live_bytes = 0, uploaded_bytes = 0, kernels_run = 0, replays = 0;

bool IsAllocated(const void* address) {
  const auto after = allocations.upper_bound(static_cast<const char*>(address));
  return after != allocations.begin() &&
         address < std::prev(after)->first + std::prev(after)->second;
}

pterun_error* Open(void*, int32_t index, void** context) {
  if (index >= kModes) return pterun_error_new(PTERUN_ERROR_INPUT, "no such test device");
  *context = reinterpret_cast<void*>(intptr_t{index});
  return nullptr;
}

pterun_error* Allocate(void*, size_t bytes, void** data) {
  const std::lock_guard lock(mutex);
  if (bytes > (kRegionBytes - used_bytes) / 2) {
    return pterun_error_new(PTERUN_ERROR_LIMIT, "the test device is out of memory");
  }
  *data = region + used_bytes;
  allocations[region + used_bytes] = bytes;
  // Not zeros, which would hide a read of what was never written.
  const size_t scrambled = std::min(bytes, 16 * kPage);
  mprotect(*data, scrambled, PROT_READ | PROT_WRITE);
  std::memset(*data, 0x7f, scrambled);
  mprotect(*data, scrambled, PROT_NONE);
  used_bytes += (bytes / kPage + 1) * kPage;
  live_bytes += bytes;
  return nullptr;
}

void Deallocate(void*, void* data) {
  const std::lock_guard lock(mutex);
  const size_t bytes = allocations.extract(static_cast<char*>(data)).mapped();
  madvise(data, bytes, MADV_DONTNEED);
  live_bytes -= bytes;
}

pterun_error* NewStream(void* context, void** stream) {
  *stream = new Stream{Mode(intptr_t(context)), {}};
  return nullptr;
}

void FreeStream(void* stream) { delete static_cast<Stream*>(stream); }

pterun_error* Enqueue(void* stream, Work work) {
  if (static_cast<Stream*>(stream)->mode == kRunsOnHost) return work.run();
  static_cast<Stream*>(stream)->queue.push_back(std::move(work));
  return nullptr;
}

pterun_error* Wait(void* handle) {
  Stream& stream = *static_cast<Stream*>(handle);
  if (stream.mode == kIgnoresWaits || stream.queue.empty()) return nullptr;
  const std::lock_guard lock(mutex);
  pterun_error* error = nullptr;
  mprotect(region, used_bytes, PROT_READ | PROT_WRITE);
  for (size_t i = 0; i < stream.queue.size() && !error; ++i) {
    error = std::ranges::all_of(stream.queue[i].addresses, IsAllocated)
                ? stream.queue[i].run()
                : Fail("the test device was given the host's memory, or memory that is freed");
  }
  mprotect(region, used_bytes, PROT_NONE);
  stream.queue.clear();
  return error;
}

pterun_error* Upload(void* stream, void* to, const void* from, size_t bytes) {
  uploaded_bytes += bytes;
  const std::string staged(static_cast<const char*>(from), bytes);
  return Enqueue(stream, {{to}, [=] {
                            std::memcpy(to, staged.data(), bytes);
                            return nullptr;
                          }});
}

pterun_error* Download(void* stream, void* to, const void* from, size_t bytes) {
  std::memset(to, 0x7f, bytes);
  return Enqueue(stream, {{from}, [=] {
                            std::memcpy(to, from, bytes);
                            return nullptr;
                          }});
}

pterun_error* Copy(void* stream, const pterun_tensor* to, const pterun_tensor* from) {
  return Enqueue(stream, {{to->data, from->data},
                          [to = *to, from = *from] { return pterun_tensor_copy(&to, &from); }});
}

pterun_error* Zero(void* stream, void* data, size_t bytes) {
  return Enqueue(stream, {{data}, [=] {
                            std::memset(data, 0, bytes);
                            return nullptr;
                          }});
}

pterun_error* BeginRecording(void* handle) {
  Stream& stream = *static_cast<Stream*>(handle);
  stream.recording_from = stream.queue.size();
  return nullptr;
}

pterun_error* EndRecording(void* handle, void** recording) {
  Stream& stream = *static_cast<Stream*>(handle);
  *recording =
      new std::vector<Work>(stream.queue.begin() + stream.recording_from, stream.queue.end());
  stream.queue.resize(stream.recording_from);
  return nullptr;
}

pterun_error* Replay(void* stream, void* recording) {
  ++replays;
  for (const Work& work : *static_cast<std::vector<Work>*>(recording)) {
    static_cast<Stream*>(stream)->queue.push_back(work);
  }
  return nullptr;
}

void FreeRecording(void*, void* recording) { delete static_cast<std::vector<Work>*>(recording); }

// A call as it was when it was queued.
class SavedCall {
 public:
  SavedCall(const pterun_call& live, const pterun_operator& op) : call(live) {
    for (const pterun_value* input : std::span(live.inputs, live.input_count)) {
      inputs_.push_back(Save(*input));
    }
    if (op.flags & PTERUN_OPERATOR_READS_ONLY_SHAPES) addresses.clear();
    for (const pterun_value* output : std::span(live.outputs, live.output_count)) {
      outputs_.push_back(Save(*output));
    }
    call.inputs = inputs_.data();
    call.outputs = outputs_.data();
    call.user_data = op.user_data;
  }

  pterun_call call;
  std::vector<const void*> addresses;

 private:
  pterun_value* Save(const pterun_value& live) {
    pterun_value& value = values_.emplace_back(live);
    if (value.kind == PTERUN_KIND_TENSOR) {
      const pterun_tensor& tensor = *(value.as.tensor = &tensors_.emplace_back(*live.as.tensor));
      if (std::count(tensor.sizes, tensor.sizes + tensor.rank, 0) == 0) {
        addresses.push_back(tensor.data);
      }
    } else if (value.kind == PTERUN_KIND_LIST) {
      std::vector<const pterun_value*>& items = lists_.emplace_back();
      for (size_t i = 0; i < live.as.list.count; ++i) items.push_back(Save(*live.as.list.items[i]));
      value.as.list.items = items.data();
    }
    return &value;
  }

  std::deque<pterun_value> values_;
  std::deque<pterun_tensor> tensors_;
  std::deque<std::vector<const pterun_value*>> lists_;
  std::vector<const pterun_value*> inputs_;
  std::vector<pterun_value*> outputs_;
};

pterun_error* Launch(pterun_call* call) {
  const auto* op = static_cast<const pterun_operator*>(call->user_data);
  const auto saved = std::make_shared<SavedCall>(*call, *op);
  ++kernels_run;
  return Enqueue(call->stream, {saved->addresses, [=] { return op->run(&saved->call); }});
}

bool FindKernel(void* context, const pterun_operator* op, const pterun_call*,
                pterun_kernel* kernel) {
  const Mode mode = Mode(intptr_t(context));
  const std::string_view name = op->name;
  const bool is_in_first_half = std::hash<std::string_view>()(name) % 2 == 0;
  // Drawing random numbers needs the live call.
  if (op->flags & PTERUN_OPERATOR_IMPURE) return false;
  if (mode == kNoKernels || mode == (is_in_first_half ? kOtherHalf : kHalfOfKernels)) return false;
  kernel->run = Launch;
  kernel->user_data = const_cast<pterun_operator*>(op);
  return true;
}

}  // namespace

PTERUN_PLUGIN_ENTRY int64_t pterun_test_live_bytes() { return live_bytes; }
PTERUN_PLUGIN_ENTRY int64_t pterun_test_uploaded_bytes() { return uploaded_bytes; }
PTERUN_PLUGIN_ENTRY int64_t pterun_test_kernels_run() { return kernels_run; }
PTERUN_PLUGIN_ENTRY int64_t pterun_test_replays() { return replays; }

PTERUN_PLUGIN(test_device) {
  const pterun_device device{.struct_size = sizeof(device),
                             .name = "test",
                             .variant = nullptr,
                             .user_data = nullptr,
                             .open = Open,
                             .find_kernel = FindKernel,
                             .allocate = Allocate,
                             .deallocate = Deallocate,
                             .new_stream = NewStream,
                             .free_stream = FreeStream,
                             .wait = Wait,
                             .upload = Upload,
                             .download = Download,
                             .copy = Copy,
                             .zero = Zero,
                             .begin_recording = BeginRecording,
                             .end_recording = EndRecording,
                             .replay = Replay,
                             .free_recording = FreeRecording,
                             .follow = nullptr,
                             .allocate_output = nullptr,
                             .deallocate_output = nullptr};
  return pterun_register_device(&device);
}
