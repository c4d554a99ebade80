#include "runtime/registry/registry.h"

#include "runtime/registry/libraries.h"
#include "runtime/support/error.h"

namespace pterun {
namespace {

bool SameCode(const pterun_operator& a, const pterun_operator& b) {
  return a.infer == b.infer && a.run == b.run && a.user_data == b.user_data;
}

bool SameCode(const pterun_backend& a, const pterun_backend& b) {
  return a.translate == b.translate && a.user_data == b.user_data;
}

const void* CodeOf(const pterun_operator& op) {
  return reinterpret_cast<const void*>(op.run ? op.run : op.infer);
}

const void* CodeOf(const pterun_backend& backend) {
  return reinterpret_cast<const void*>(backend.translate);
}

bool IsComplete(const pterun_operator& op) {
  return op.run || (op.infer && (op.flags & PTERUN_OPERATOR_MAY_VIEW));
}

bool IsComplete(const pterun_backend& backend) { return backend.translate; }

}  // namespace

template <typename Declaration>
void Registry<Declaration>::Add(const Declaration& declaration) {
  if (!declaration.name || !IsComplete(declaration)) {
    Throw(PTERUN_ERROR_INPUT, "a declaration needs a name and its functions");
  }
  std::unique_lock lock(mutex_);
  if (const auto found = by_name_.find(declaration.name); found != by_name_.end()) {
    const Declaration& first = *found->second;
    if (SameCode(first, declaration)) return;
    lock.unlock();  // LibraryOf() takes the loader's lock, which a registering thread may hold.
    Throw(PTERUN_ERROR_INPUT, LibraryOf(CodeOf(declaration)), " cannot register ", declaration.name,
          ", because ", LibraryOf(CodeOf(first)), " has registered other code for it");
  }
  Entry& entry = entries_.emplace_back(Entry{declaration.name, declaration});
  entry.declaration.name = entry.name.c_str();
  by_name_.emplace(entry.name, &entry.declaration);
}

template <typename Declaration>
const Declaration* Registry<Declaration>::Find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

template <typename Declaration>
const char* Registry<Declaration>::NameAt(size_t index) const {
  const std::lock_guard lock(mutex_);
  return index < entries_.size() ? entries_[index].name.c_str() : nullptr;
}

template class Registry<pterun_operator>;
template class Registry<pterun_backend>;

// Never destroyed: other libraries' destructors and other threads may still use them at exit.
[[gnu::noinline]] Registry<pterun_operator>& OperatorRegistry() {
  static auto* const registry = new Registry<pterun_operator>;
  return *registry;
}

[[gnu::noinline]] Registry<pterun_backend>& BackendRegistry() {
  static auto* const registry = new Registry<pterun_backend>;
  return *registry;
}

}  // namespace pterun
