#include "runtime/device/device.h"

#include <charconv>
#include <mutex>
#include <vector>

#include "runtime/graph/limits.h"
#include "runtime/process/fork.h"
#include "runtime/registry/libraries.h"
#include "runtime/support/error.h"

namespace pterun {
namespace {

// Entries are never changed or removed.
struct Entry {
  std::string name;
  std::string variant;
  pterun_device table;
  const Entry* next;
};
constinit std::atomic<const Entry*> newest = nullptr;
constinit BriefMutex registering;

// For a process that has plugins' operators, but not the kernels' library.
constexpr pterun_device kBareCpu = [] {
  pterun_device table{};
  table.name = "cpu";
  table.variant = "";
  return table;
}();

const pterun_device* Find(std::string_view name) {
  for (const Entry* entry = newest; entry; entry = entry->next) {
    if (entry->name == name) return &entry->table;
  }
  return nullptr;
}

std::vector<std::string_view> Names() {
  std::vector<std::string_view> names{"cpu"};
  for (const Entry* entry = newest; entry; entry = entry->next) {
    if (entry->name != "cpu") names.push_back(entry->name);
  }
  return names;
}

void CheckComplete(const pterun_device& table) {
  const std::string_view name = table.name ? table.name : "";
  if (name.empty() || name.find(':') != name.npos) {
    Throw(PTERUN_ERROR_INPUT, "a device needs a name, with no colon in it");
  }
  const bool has_memory = table.allocate;
  for (const bool is_given :
       {bool(table.deallocate), bool(table.new_stream), bool(table.free_stream), bool(table.wait),
        bool(table.upload), bool(table.download), bool(table.copy), bool(table.zero)}) {
    if (is_given == has_memory) continue;
    Throw(PTERUN_ERROR_INPUT, "the device ", name,
          " must give all the functions for memory and streams, or none");
  }
  const auto require_all_or_none = [&](const char* what, std::initializer_list<bool> given) {
    const int64_t count = std::ranges::count(given, true);
    if (count == 0 || (has_memory && count == std::ssize(given))) return;
    Throw(PTERUN_ERROR_INPUT, "the device ", name, " must give all the functions for ", what,
          ", or none; they need memory of its own");
  };
  require_all_or_none("recording", {bool(table.begin_recording), bool(table.end_recording),
                                    bool(table.replay), bool(table.free_recording)});
  require_all_or_none("callers' tensors", {bool(table.follow), bool(table.allocate_output),
                                           bool(table.deallocate_output)});
  if (name == "cpu" && has_memory) Throw(PTERUN_ERROR_INPUT, "the CPU uses the host's memory");
}

bool SameCode(const pterun_device& a, const pterun_device& b) {
  return a.open == b.open && a.find_kernel == b.find_kernel && a.allocate == b.allocate &&
         a.user_data == b.user_data;
}

std::string LibraryOf(const pterun_device& table) {
  return pterun::LibraryOf(reinterpret_cast<const void*>(table.find_kernel));
}

}  // namespace

void RegisterDevice(const pterun_device& declaration) {
  CheckComplete(declaration);
  std::unique_lock lock(registering);
  if (const pterun_device* first = Find(declaration.name)) {
    lock.unlock();
    if (SameCode(*first, declaration)) return;
    Throw(PTERUN_ERROR_INPUT, LibraryOf(declaration), " cannot register the device ",
          declaration.name, ", because ", LibraryOf(*first), " has registered other code for it");
  }
  auto* const entry = new Entry{declaration.name, declaration.variant ? declaration.variant : "",
                                declaration, newest};
  entry->table.name = entry->name.c_str();
  entry->table.variant = entry->variant.c_str();
  newest = entry;
}

Device Device::Open(std::string_view name_and_index) {
  const std::string_view name = name_and_index.substr(0, name_and_index.find(':'));
  const pterun_device* table = Find(name);
  if (!table && name == "cpu") table = &kBareCpu;
  if (!table) {
    Throw(PTERUN_ERROR_UNSUPPORTED, "there is no device '", name, "'; this process has ", Names(),
          ", and a plugin can add others");
  }
  int32_t index = 0;
  if (name.size() < name_and_index.size()) {
    const char* const end = name_and_index.data() + name_and_index.size();
    const auto [stop, error] = std::from_chars(name.data() + name.size() + 1, end, index);
    if (error != std::errc() || stop != end || index < 0) {
      Throw(PTERUN_ERROR_INPUT, "the device is '", name_and_index, "', but must be '", name,
            "' or have an index, as in '", name, ":0'");
    }
  }
  return {table, index};
}

Device::Device(const pterun_device* table, int32_t index)
    : table_(table), context_(table->user_data), index_(index), opened_at_depth_(ForkDepth()) {
  if (table->open) {
    Check(table->open(table->user_data, index, &context_));
  } else if (index != 0) {
    Throw(PTERUN_ERROR_INPUT, "there is no device '", table->name, ":", index,
          "'; its only index is 0");
  }
}

bool Device::IsInherited() const { return has_own_memory() && opened_at_depth_ != ForkDepth(); }

void Device::RefuseIfInherited() const {
  if (!IsInherited()) return;
  Throw(PTERUN_ERROR_STATE, "the program was loaded on the device ", table_->name,
        " before this process was forked; load it in the child, or spawn the process");
}

std::byte* Device::Allocate(int64_t size) const {
  RefuseIfInherited();
  void* data = nullptr;
  Check(table_->allocate(context_, std::max<int64_t>(size, 1), &data));
  return static_cast<std::byte*>(data);
}

void Device::RequireSharedTensors() const {
  if (table_->follow) return;
  Throw(PTERUN_ERROR_INPUT, "is on the device ", table_->name,
        ", which takes and gives tensors only in the host's memory");
}

std::byte* Device::AllocateOutput(int64_t size) const {
  CheckLimit(PTERUN_LIMIT_MEMORY, size, "needs");
  void* data = nullptr;
  Check(table_->allocate_output(context_, std::max<int64_t>(size, 1), &data));
  return static_cast<std::byte*>(data);
}

void Device::FreeOutput(std::byte* data) const {
  if (!IsInherited()) table_->deallocate_output(context_, data);
}

void Device::Free(std::byte* data) const {
  if (!IsInherited()) table_->deallocate(context_, data);
}

}  // namespace pterun
