#include "runtime/registry/registry.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "runtime/registry/libraries.h"
#include "runtime/support/error.h"

namespace pterun {

template <typename Entry>
struct Registry<Entry>::Table {
  std::vector<std::unique_ptr<Entry>> entries;
  std::unordered_map<std::string_view, const Entry*> by_key;
};

template <typename Entry>
void Registry<Entry>::Insert(std::unique_ptr<Entry> entry) {
  std::unique_lock lock(mutex_);
  if (!table_) table_ = new Table;
  const auto found = table_->by_key.find(entry->key);
  if (found == table_->by_key.end()) {
    const Entry* added = table_->entries.emplace_back(std::move(entry)).get();
    table_->by_key.emplace(added->key, added);
    return;
  }
  const Entry& first = *found->second;
  lock.unlock();  // LibraryOf() takes the loader's lock, which a registering thread may hold.
  if (std::ranges::equal(first.code, entry->code)) return;
  Throw(PTERUN_ERROR_INPUT, LibraryOf(entry->code[0]), " cannot register ", entry->key,
        ", because ", LibraryOf(first.code[0]), " has registered other code for it");
}

template <typename Entry>
const Entry* Registry<Entry>::Find(std::string_view key) const {
  const std::lock_guard lock(mutex_);
  if (!table_) return nullptr;
  const auto found = table_->by_key.find(key);
  return found == table_->by_key.end() ? nullptr : found->second;
}

template <typename Entry>
const Entry* Registry<Entry>::At(size_t index) const {
  const std::lock_guard lock(mutex_);
  return table_ && index < table_->entries.size() ? table_->entries[index].get() : nullptr;
}

template <typename Entry>
const char* Registry<Entry>::NameAt(size_t index) const {
  const Entry* entry = At(index);
  return entry ? entry->name : nullptr;
}

template class Registry<Operator>;
template class Registry<Backend>;
template class Registry<DevicePass>;

namespace {

constinit Registry<Operator> operators;
constinit Registry<Backend> backends;
constinit Registry<DevicePass> passes;

}  // namespace

[[gnu::noinline]] Registry<Operator>& OperatorRegistry() { return operators; }
[[gnu::noinline]] Registry<Backend>& BackendRegistry() { return backends; }
[[gnu::noinline]] Registry<DevicePass>& PassRegistry() { return passes; }

const Operator& RequireOperator(std::string_view name) {
  const Operator* op = operators.Find(name);
  if (!op) {
    Throw(PTERUN_ERROR_UNSUPPORTED, "needs the operator ", name, ", which is not registered");
  }
  return *op;
}

}  // namespace pterun
