#include "runtime/executor/recordings.h"

namespace pterun {
namespace {

// Sessions that take turns in greater numbers are forgotten before their second call, and so never
// pay for a recording that would not be used.
constexpr size_t kMostEntries = 16;

}  // namespace

void Recordings::Run(uint64_t key, const std::function<void()>& enqueue) {
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) {
    enqueue();
    if (entries_.size() == kMostEntries) {
      stream_.FreeRecording(entries_[0].recording);
      entries_.erase(entries_.begin());
    }
    entries_.push_back({key});
    return;
  }
  std::rotate(found, found + 1, entries_.end());
  Entry& entry = entries_.back();
  if (!entry.recording && !entry.has_failed) Record(entry, enqueue);
  if (entry.has_failed) return enqueue();
  stream_.Replay(entry.recording);
}

// Other code in the process can spoil a recording. A failure of the steps themselves comes again
// when they are run.
void Recordings::Record(Entry& entry, const std::function<void()>& enqueue) {
  const auto succeeds = [](const auto& body) {
    pterun_error* const error = Guard(body);
    pterun_error_free(error);
    return !error;
  };
  entry.has_failed = true;
  if (!succeeds([&] { stream_.BeginRecording(); })) return;
  const bool is_whole = succeeds(enqueue);
  void* recording = nullptr;
  if (!succeeds([&] { recording = stream_.EndRecording(); })) return;
  if (!is_whole) return stream_.FreeRecording(recording);
  entry = {entry.key, recording};
}

void Recordings::Clear() {
  for (const Entry& entry : entries_) stream_.FreeRecording(entry.recording);
  entries_.clear();
}

}  // namespace pterun
