#pragma once

#include <map>

#include "runtime/device/device.h"
#include "runtime/graph/graph.h"
#include "runtime/weights/cache_folder.h"

namespace pterun {

// Finds one method's constants among those that the process holds, or in a cache folder.
//
// A stored constant is known by its bytes, and a computed one by its operator and its inputs. So
// methods and programs share whatever is equal, from any file. The process only points at each
// copy: it is freed with the last plan that uses it.
class WeightLoader {
 public:
  // `cache` may be null, and otherwise must outlive it.
  WeightLoader(const Device& device, const CacheFolder* cache);

  // Stands for a pure call on constants. `outputs` are as its shape rule described them.
  Digest DigestOfCall(const Graph& graph, const Node& node, const pterun_call& outputs);
  Digest DigestOfOutput(const Digest& call, size_t output) const;

  // Null if it has to be computed.
  std::shared_ptr<Storage> Find(const Digest& digest, int64_t size, bool is_worth_caching) const;

  // Gives the graph the shared copy of each constant and first contents, where placement wants it.
  // The graph then borrows nothing from its program.
  void Finish(Graph& graph);

  static bool IsWorthCaching(int64_t bytes) { return bytes >= 16 << 10; }

 private:
  class Description;

  const Digest& DigestOf(Storage& storage) const;
  const Digest& DigestOfCode(const pterun_operator& op);
  const Digest& DigestOfLibrary(const void* function);
  void Describe(const Graph& graph, ValueId id, Description& description) const;
  std::shared_ptr<Storage> ReadCached(const Digest& digest, int64_t size) const;
  std::shared_ptr<Storage> OnHost(const std::shared_ptr<Storage>& storage) const;
  std::shared_ptr<Storage> OnDevice(const std::shared_ptr<Storage>& storage) const;

  const Device& device_;
  const CacheFolder* const cache_;
  const Hasher hasher_;
  const std::string variants_;
  std::map<std::string_view, Digest> code_;  // By operator.
  std::map<std::string, Digest> libraries_;  // By path.
};

}  // namespace pterun
