#pragma once

#include <map>
#include <memory>
#include <optional>

#include "runtime/session/loaded_program.h"
#include "runtime/session/mutable_buffer.h"

namespace pterun {

class Session;

// A plan, and the buffers of one session to run it on. Thread-safe.
class Method {
 public:
  Method(std::shared_ptr<const PlannedMethod> planned, std::shared_ptr<Session> session,
         MutableBuffers buffers);

  const PlannedMethod& planned() const { return *planned_; }

  void Execute(std::span<const pterun_value> inputs, std::span<pterun_value> outputs,
               const pterun_execute_options& options) const;
  void Reset() const;

 private:
  class Call;

  std::shared_ptr<const PlannedMethod> planned_;
  std::shared_ptr<Session> session_;
  MutableBuffers buffers_;  // One for each of the graph's states.
  uint64_t identity_;
};

// All that calls change. Thread-safe. session.h of the public API has the contracts.
class Session : public std::enable_shared_from_this<Session> {
 public:
  Session(std::weak_ptr<LoadedProgram> program, const Resources& resources,
          std::optional<uint64_t> seed);

  Method LoadMethod(std::string_view name);
  // With buffers of its own, but for those that the file shares between methods.
  Method LoadSeparateMethod(std::string_view name, pterun_precision precision);

  std::shared_ptr<Session> Copy(std::optional<uint64_t> seed);
  void Reset();
  void Cancel() { ++cancellations_; }

 private:
  friend class Method;
  // A name that the file's methods share, or else a method and the number of its state.
  using BufferKey = std::tuple<std::string, size_t, size_t>;
  using BufferMap = std::map<BufferKey, std::shared_ptr<MutableBuffer>>;

  Method Load(std::string_view name, std::optional<pterun_precision> precision, bool is_separate);
  std::shared_ptr<MutableBuffer> BufferFor(const PlannedMethod& method, size_t state,
                                           bool is_separate);
  void Refresh(const MutableBuffers& buffers);
  BufferMap Snapshot();

  const std::weak_ptr<LoadedProgram> program_;
  const Resources resources_;
  const std::optional<uint64_t> seed_;
  RandomStream random_;
  std::atomic<uint64_t> cancellations_ = 0;
  BriefMutex mutex_;
  BufferMap buffers_;
};

}  // namespace pterun
