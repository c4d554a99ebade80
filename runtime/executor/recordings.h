#pragma once

#include <functional>
#include <vector>

#include "runtime/device/stream.h"

namespace pterun {

// The recordings of one run of steps: one for each set of mutable buffers that it has had of late.
// Use and destroy it only while its stream has no work left from it.
class Recordings {
 public:
  explicit Recordings(Stream& stream) : stream_(stream) {}
  Recordings(const Recordings&) = delete;
  ~Recordings() { Clear(); }

  // `enqueue` puts the steps on the stream. The first time for a key that is all. The second time
  // they are recorded, and from then on replayed.
  void Run(uint64_t key, const std::function<void()>& enqueue);
  void Clear();

 private:
  struct Entry {
    uint64_t key;
    void* recording = nullptr;
    bool has_failed = false;
  };

  void Record(Entry& entry, const std::function<void()>& enqueue);

  Stream& stream_;
  std::vector<Entry> entries_;  // The latest to be used is last.
};

}  // namespace pterun
