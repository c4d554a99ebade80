#include "runtime/session/session.h"

#include <mutex>
#include <utility>

namespace pterun {
namespace {

constinit std::atomic<uint64_t> methods_made = 0;

template <typename Map>
MutableBuffers ValuesOf(const Map& map) {
  MutableBuffers buffers;
  for (const auto& [key, buffer] : map) buffers.push_back(buffer);
  return buffers;
}

}  // namespace

class Method::Call final : public Caller {
 public:
  Call(const Method& method, const pterun_execute_options& options)
      : Caller(method.session_->cancellations_, options),
        method_(method),
        lease_(method.buffers_, method.session_->mutex_, BufferLease::Purpose::kCall) {
    lease_.RequireUsable();
  }

  std::byte* StateAddress(int state) const override { return method_.buffers_[state]->data(); }
  uint64_t StateIdentity() const override { return method_.identity_; }
  RandomStream& random() const override { return method_.session_->random_; }
  void WillChangeState() override {
    if (!std::exchange(has_changed_state_, true)) lease_.MarkHalfUpdated(true);
  }
  void Succeed() { lease_.MarkHalfUpdated(false); }

 private:
  const Method& method_;
  BufferLease lease_;
  bool has_changed_state_ = false;
};

Method::Method(std::shared_ptr<const PlannedMethod> planned, std::shared_ptr<Session> session,
               MutableBuffers buffers)
    : planned_(std::move(planned)),
      session_(std::move(session)),
      buffers_(std::move(buffers)),
      identity_(++methods_made) {}

void Method::Execute(std::span<const pterun_value> inputs, std::span<pterun_value> outputs,
                     const pterun_execute_options& options) const {
  const Resources::Scope scope(planned_->resources);
  const auto name = [&] { return planned_->plan().graph().name; };
  WithContext(name, [&] {
    planned_->plan().device().RefuseIfInherited();
    Call call(*this, options);
    planned_->executors->Run(inputs, outputs, call);
    call.Succeed();
  });
}

void Method::Reset() const {
  std::unique_lock lock(session_->mutex_);
  for (const auto& buffer : buffers_) buffer->AskForReset();
  lock.unlock();
  session_->Refresh(buffers_);
}

Session::Session(std::weak_ptr<LoadedProgram> program, const Resources& resources,
                 std::optional<uint64_t> seed)
    : program_(std::move(program)),
      resources_(resources),
      seed_(seed),
      random_(seed ? RandomStream::PositionOfSeed(*seed) : RandomSeed()) {}

Method Session::LoadMethod(std::string_view name) {
  return Load(name, std::nullopt, /*is_separate=*/false);
}

Method Session::LoadSeparateMethod(std::string_view name, pterun_precision precision) {
  return Load(name, precision, /*is_separate=*/true);
}

Method Session::Load(std::string_view name, std::optional<pterun_precision> precision,
                     bool is_separate) {
  const auto load = [&] {
    const std::shared_ptr<LoadedProgram> program = program_.lock();
    if (!program) Throw(PTERUN_ERROR_INPUT, "the session's program has been freed");
    // A first call may spend most of its time here, and must not miss a cancellation for that.
    const uint64_t cancellations = cancellations_;
    auto planned = program->Method(name, precision.value_or(program->precision()));
    if (cancellations != cancellations_) Throw(PTERUN_ERROR_CANCELLED, "the call was cancelled");

    const Resources::Scope scope(resources_);
    const std::vector<State>& states = planned->plan().graph().states;
    MutableBuffers buffers;
    for (size_t state = 0; state < states.size(); ++state) {
      buffers.push_back(BufferFor(*planned, state, is_separate));
    }
    Refresh(buffers);
    return Method(std::move(planned), shared_from_this(), std::move(buffers));
  };
  return WithContext([&] { return name; }, load);
}

std::shared_ptr<MutableBuffer> Session::BufferFor(const PlannedMethod& method, size_t index,
                                                  bool is_separate) {
  const State& state = method.plan().graph().states[index];
  const auto make = [&] {
    return std::make_shared<MutableBuffer>(method.plan().device(), state.bytes, state.initial);
  };
  const bool is_shared = !state.shared_as.empty();
  if (is_separate && !is_shared) return make();

  const BufferKey key =
      is_shared ? BufferKey{state.shared_as, 0, 0} : BufferKey{"", method.index, index};
  std::shared_ptr<MutableBuffer> fresh;
  std::unique_lock lock(mutex_);
  if (!buffers_.contains(key)) {
    lock.unlock();
    fresh = make();
    lock.lock();
    buffers_.try_emplace(key, fresh);
  }
  const std::shared_ptr<MutableBuffer> buffer = buffers_.at(key);
  lock.unlock();
  if (buffer->bytes() != state.bytes) {
    Throw(PTERUN_ERROR_FORMAT, "the buffer ", state.shared_as, " has ", state.bytes,
          " bytes here, but ", buffer->bytes(), " in another method");
  }
  return buffer;
}

// Does the resets now, unless a call has the buffers. If a device fails, the next call says so.
void Session::Refresh(const MutableBuffers& buffers) {
  const auto refresh = [&] {
    BufferLease(buffers, mutex_, BufferLease::Purpose::kUpkeep).Refresh();
  };
  pterun_error_free(Guard(refresh));
}

Session::BufferMap Session::Snapshot() {
  const std::lock_guard lock(mutex_);
  return buffers_;
}

std::shared_ptr<Session> Session::Copy(std::optional<uint64_t> seed) {
  const Resources::Scope scope(resources_);
  const BufferMap originals = Snapshot();
  const MutableBuffers buffers = ValuesOf(originals);
  BufferLease lease(buffers, mutex_, BufferLease::Purpose::kUpkeep);
  WithContext([] { return "cannot copy the session"; }, [&] { lease.RequireUsable(); });

  const auto copy = std::make_shared<Session>(program_, resources_, seed ? seed : seed_);
  if (!seed) copy->random_.MoveTo(random_.Take(0));
  for (const auto& [key, buffer] : originals) copy->buffers_[key] = buffer->Copy();
  return copy;
}

void Session::Reset() {
  if (seed_) random_.MoveTo(RandomStream::PositionOfSeed(*seed_));
  std::unique_lock lock(mutex_);
  for (const auto& [key, buffer] : buffers_) buffer->AskForReset();
  lock.unlock();
  pterun_error_free(Guard([&] { Refresh(ValuesOf(Snapshot())); }));
}

}  // namespace pterun
