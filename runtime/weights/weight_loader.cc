#include "runtime/weights/weight_loader.h"

#include <mutex>

#include "runtime/device/stream.h"
#include "runtime/process/fork.h"
#include "runtime/registry/libraries.h"
#include "runtime/weights/system.h"

namespace pterun {
namespace {

// The constants that some plan in the process holds.
class SharedWeights {
 public:
  // Those that are mapped from a cache folder have their file's stamp.
  using Stamp = std::optional<CacheFolder::Stamp>;

  std::pair<std::shared_ptr<Storage>, Stamp> Find(const Digest& digest) {
    const std::lock_guard lock(mutex_);
    const auto found = entries().find(digest);
    if (found == entries().end()) return {};
    return {found->second.storage.lock(), found->second.stamp};
  }

  // Gives the one that another thread added first, if any did.
  std::shared_ptr<Storage> Add(const std::shared_ptr<Storage>& storage, const Stamp& stamp = {}) {
    const std::lock_guard lock(mutex_);
    if (entries().size() >= next_sweep_) {
      std::erase_if(entries(), [](const auto& item) { return item.second.storage.expired(); });
      next_sweep_ = 2 * entries().size() + 64;
    }
    Entry& entry = entries()[*storage->digest];
    if (entry.stamp == stamp) {
      if (std::shared_ptr<Storage> first = entry.storage.lock()) return first;
    }
    entry = {storage, stamp};
    return storage;
  }

 private:
  struct Entry {
    std::weak_ptr<Storage> storage;
    Stamp stamp;
  };

  // Never destroyed: other threads may still load at exit.
  std::map<Digest, Entry>& entries() {
    if (!entries_) entries_ = new std::map<Digest, Entry>;
    return *entries_;
  }

  BriefMutex mutex_;
  std::map<Digest, Entry>* entries_ = nullptr;
  size_t next_sweep_ = 0;
};

constinit SharedWeights shared_weights;

bool IsZeros(ByteSpan bytes) {
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{}; });
}

}  // namespace

// Bytes that differ whenever the things added do.
class WeightLoader::Description {
 public:
  explicit Description(std::string_view kind) { Add(kind); }

  void Add(int64_t number) { AddBytes(&number, sizeof(number)); }
  void Add(const Digest& digest) { AddBytes(&digest, sizeof(digest)); }
  void Add(std::string_view text) { AddBytes(text.data(), text.size()); }
  void Add(DimSpan numbers) { AddBytes(numbers.data(), numbers.size_bytes()); }

  Digest Hash(const Hasher& hasher) const { return hasher.Hash(std::as_bytes(std::span(bytes_))); }

 private:
  void AddBytes(const void* data, size_t size) {
    bytes_.append(reinterpret_cast<const char*>(&size), sizeof(size));
    if (size > 0) bytes_.append(static_cast<const char*>(data), size);
  }

  std::string bytes_;
};

// Folding runs on the CPU, whichever device the results are for.
WeightLoader::WeightLoader(const Device& device, const CacheFolder* cache)
    : device_(device),
      cache_(cache),
      hasher_(cache ? cache->hasher() : Hasher::OfProcess()),
      variants_(Text(Device::Open("cpu").table().variant, "\n", device.table().variant)) {}

const Digest& WeightLoader::DigestOf(Storage& storage) const {
  if (!storage.digest) {
    Description description("bytes");
    description.Add(hasher_.Hash(storage.bytes()));
    description.Add(std::ssize(storage.bytes()));
    storage.digest = description.Hash(hasher_);
    storage.is_worth_caching = IsWorthCaching(std::ssize(storage.bytes()));
  }
  return *storage.digest;
}

// Within a process an operator's name says what it does. In a folder, another version of its
// library may have been at work.
const Digest& WeightLoader::DigestOfCode(const pterun_operator& op) {
  const auto [entry, is_new] = code_.try_emplace(op.name);
  if (!is_new) return entry->second;
  Description description(op.name);
  description.Add(variants_);
  if (cache_) {
    description.Add(DigestOfLibrary(reinterpret_cast<const void*>(op.run ? op.run : op.infer)));
  }
  return entry->second = description.Hash(hasher_);
}

const Digest& WeightLoader::DigestOfLibrary(const void* function) {
  const auto [entry, is_new] = libraries_.try_emplace(LibraryOf(function));
  if (!is_new) return entry->second;
  Description description("library");
  const auto code = MachineCodeAround(function);
  for (const auto& part : code) description.Add(hasher_.Hash(part->bytes()));
  if (code.empty()) description.Add(Hasher::OfProcess().Hash({}));
  return entry->second = description.Hash(hasher_);
}

void WeightLoader::Describe(const Graph& graph, ValueId id, Description& description) const {
  const Value& value = graph.values[id];
  description.Add(value.kind());
  switch (value.kind()) {
    case PTERUN_KIND_INT: return description.Add(value.literal.as.integer);
    case PTERUN_KIND_DOUBLE: return description.Add(std::bit_cast<int64_t>(value.literal.as.real));
    case PTERUN_KIND_BOOL: return description.Add(value.literal.as.boolean);
    case PTERUN_KIND_STRING: return description.Add(value.string);
    case PTERUN_KIND_LIST:
      description.Add(std::ssize(value.items));
      for (const ValueId item : value.items) Describe(graph, item, description);
      return;
    case PTERUN_KIND_TENSOR:
      description.Add(DigestOf(*value.tensor->storage));
      description.Add(value.tensor->byte_offset);
      description.Add(value.tensor->dtype);
      description.Add(value.tensor->shape->sizes);
      description.Add(value.tensor->strides);
  }
}

Digest WeightLoader::DigestOfCall(const Graph& graph, const Node& node,
                                  const pterun_call& outputs) {
  Description description("call");
  description.Add(DigestOfCode(*node.op));
  for (const ValueId id : node.inputs) Describe(graph, id, description);
  description.Add(outputs.unused_outputs);
  for (const pterun_value* output : std::span(outputs.outputs, outputs.output_count)) {
    description.Add(output->kind);
    if (output->kind != PTERUN_KIND_TENSOR) continue;
    description.Add(output->as.tensor->dtype);
    description.Add(Sizes(*output->as.tensor));
    description.Add(Strides(*output->as.tensor));
  }
  return description.Hash(hasher_);
}

Digest WeightLoader::DigestOfOutput(const Digest& call, size_t output) const {
  Description description("output");
  description.Add(call);
  description.Add(output);
  return description.Hash(hasher_);
}

std::shared_ptr<Storage> WeightLoader::Find(const Digest& digest, int64_t size,
                                            bool is_worth_caching) const {
  const auto [storage, stamp] = shared_weights.Find(digest);
  // A mapping shows whatever has been written to its file since it was checked.
  const bool is_current = !stamp || (cache_ && stamp == cache_->StampOf(digest));
  if (storage && is_current && std::ssize(storage->bytes()) == size) return storage;
  return cache_ && is_worth_caching ? ReadCached(digest, size) : nullptr;
}

std::shared_ptr<Storage> WeightLoader::ReadCached(const Digest& digest, int64_t size) const {
  const CacheFolder::Stamp stamp = cache_->StampOf(digest);
  const std::shared_ptr<Storage> storage = cache_->Read(digest, size);
  if (!storage) return nullptr;
  storage->digest = digest;
  storage->is_worth_caching = true;
  return shared_weights.Add(storage, stamp);
}

std::shared_ptr<Storage> WeightLoader::OnHost(const std::shared_ptr<Storage>& storage) const {
  const Digest& digest = DigestOf(*storage);
  const int64_t size = std::ssize(storage->bytes());
  if (auto found = Find(digest, size, storage->is_worth_caching)) return found;
  if (cache_ && storage->is_worth_caching) {
    cache_->Write(digest, storage->bytes());
    if (auto mapped = ReadCached(digest, size)) return mapped;
  }
  storage->Own();
  return shared_weights.Add(storage);
}

std::shared_ptr<Storage> WeightLoader::OnDevice(const std::shared_ptr<Storage>& storage) const {
  Description description(device_.table().name);
  description.Add(device_.index());
  description.Add(ForkDepth());
  description.Add(DigestOf(*storage));
  const Digest digest = description.Hash(hasher_);
  const int64_t size = std::ssize(storage->bytes());
  if (auto found = Find(digest, size, /*is_worth_caching=*/false)) return found;

  // It may outlive the program that opened the device.
  struct Memory {
    Memory(const Device& opened, int64_t size) : device(opened), buffer(size, device.allocator()) {}
    const Device device;
    const Buffer buffer;
  };
  const auto memory = std::make_shared<const Memory>(device_, size);
  Stream stream(device_);
  stream.Upload(memory->buffer.data(), storage->bytes().data(), size);
  stream.Wait();
  const auto uploaded = std::make_shared<Storage>(ByteSpan(memory->buffer.data(), size),
                                                  std::shared_ptr<const void>(memory));
  uploaded->digest = digest;
  return shared_weights.Add(uploaded);
}

void WeightLoader::Finish(Graph& graph) {
  for (const Value& value : graph.values) {
    if (!value.tensor || !value.tensor->storage) continue;
    std::shared_ptr<Storage>& storage = value.tensor->storage;
    storage = value.tensor->on_device ? OnDevice(storage) : OnHost(storage);
  }
  for (State& state : graph.states) {
    // A cache is often stored as zeros, which need no copy.
    if (state.initial && IsZeros(state.initial->bytes())) state.initial.reset();
    if (state.initial) state.initial = OnHost(state.initial);
  }
  ReturnFreedMemoryIfMuch();
}

}  // namespace pterun
