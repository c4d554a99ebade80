// Loads and runs ExecuTorch programs from C++17.
//
// All of it is inline over pterun/c_api.h, so it works with any compiler and standard library.
// Copies of a Tensor, Method, Session or Program share what they refer to, and threads may share
// them.
#ifndef PTERUN_PTERUN_H_
#define PTERUN_PTERUN_H_

#include <atomic>
#include <map>
#include <optional>

#include "pterun/session.h"
#include "pterun/threadpool.h"
#include "pterun/value.h"

namespace pterun {
// Its number changes with the classes' layout, so that code built with other headers cannot mix.
inline namespace v1 {

// One entry point of a program, ready to run in one session. It needs neither of them.
class Method {
 public:
  // Takes every input, in the file's order.
  std::vector<Value> execute(const std::vector<Value>& inputs) const {
    std::vector<pterun_value> given, returned(output_count_);
    for (const Value& input : inputs) given.push_back(input.get());
    check(pterun_method_execute(method_.get(), given.data(), given.size(), returned.data(),
                                returned.size()));
    return Adopt(returned);
  }

  // Takes inputs by name, and the others in order: execute({x}, {{"mask", mask}}).
  std::vector<Value> execute(const std::vector<Value>& positional,
                             const std::map<std::string, Value>& named) const {
    std::vector<const char*> names(positional.size());
    std::vector<pterun_value> given, returned(output_count_);
    for (const Value& input : positional) given.push_back(input.get());
    for (const auto& [name, input] : named) {
      names.push_back(name.c_str());
      given.push_back(input.get());
    }
    check(pterun_method_execute_named(method_.get(), names.data(), given.data(), given.size(),
                                      returned.data(), returned.size()));
    return Adopt(returned);
  }

  // Throws if the method has keyword inputs that this call could swap.
  template <typename... Inputs>
  std::vector<Value> operator()(const Inputs&... inputs) const {
    return execute({Value(inputs)...}, {});
  }

  // One for each input or output, and empty where the file gives none.
  std::vector<std::string> input_names() const {
    return {signature().input_names, signature().input_names + signature().input_count};
  }
  std::vector<std::string> output_names() const {
    return {signature().output_names, signature().output_names + signature().output_count};
  }
  const pterun_signature& signature() const { return *pterun_method_signature(method_.get()); }

  // Gives its mutable buffers, such as a KV cache, their first contents again.
  void reset() const { pterun_method_reset(method_.get()); }

  pterun_method* get() const { return method_.get(); }

 private:
  friend class Session;
  Method(pterun_method* method, size_t output_count)
      : method_(method, pterun_method_free), output_count_(output_count) {}

  static std::vector<Value> Adopt(const std::vector<pterun_value>& returned) {
    std::vector<Value> outputs;
    outputs.reserve(returned.size());
    for (const pterun_value& output : returned) outputs.push_back(Value::adopt(output));
    return outputs;
  }

  std::shared_ptr<pterun_method> method_;
  size_t output_count_;
};

// A program's mutable buffers and random numbers, such as one conversation's KV cache. It keeps the
// program alive. pterun/session.h has the contracts.
class Session {
 public:
  // Optimizes the method if no session has yet, and returns that same one from then on.
  Method load_method(const std::string& name = "forward") const {
    const size_t index = IndexOf(name);
    std::atomic<const Method*>& slot = shared_->methods[index];
    if (const Method* loaded = slot) return *loaded;
    pterun_method* method;
    check(pterun_session_load_method(session_handle(), name.c_str(), &method));
    std::unique_ptr<const Method> fresh(new Method(method, InfoAt(index)->output_count));
    const Method* first = nullptr;
    return slot.compare_exchange_strong(first, fresh.get()) ? *fresh.release() : *first;
  }

  // Runs the method "forward".
  template <typename... Inputs>
  std::vector<Value> operator()(const Inputs&... inputs) const {
    return load_method()(inputs...);
  }

  // A new session that goes on from where this one is.
  Session copy(std::optional<uint64_t> seed = std::nullopt) const {
    pterun_session* session;
    check(pterun_session_copy(session_handle(), seed ? &*seed : nullptr, &session));
    return {program_, {session, pterun_session_free}};
  }

  void reset() const { pterun_session_reset(session_handle()); }
  // Stops the calls that other threads are making in it.
  void cancel() const { pterun_session_cancel(session_handle()); }

  pterun_session* session_handle() const { return shared_->session.get(); }

 private:
  friend class Program;

  // It has no mutex, which a fork could leave locked.
  struct Shared {
    Shared(std::shared_ptr<pterun_session> handle, size_t count)
        : session(std::move(handle)), methods(count) {}
    ~Shared() {
      for (const Method* method : methods) delete method;
    }

    const std::shared_ptr<pterun_session> session;
    std::vector<std::atomic<const Method*>> methods;
  };

  Session(std::shared_ptr<pterun_program> program, std::shared_ptr<pterun_session> session)
      : program_(std::move(program)),
        shared_(std::make_shared<Shared>(std::move(session),
                                         pterun_program_method_count(program_.get()))) {}
  // The program's default one.
  explicit Session(const std::shared_ptr<pterun_program>& program)
      : Session(program, {program, pterun_program_default_session(program.get())}) {}

  const pterun_method_info* InfoAt(size_t index) const {
    return pterun_program_method_info(program_.get(), index);
  }

  size_t IndexOf(const std::string& name) const {
    for (size_t i = 0; InfoAt(i); ++i) {
      if (InfoAt(i)->name == name) return i;
    }
    std::string names;
    for (size_t i = 0; InfoAt(i); ++i) names += (i > 0 ? ", " : "") + std::string(InfoAt(i)->name);
    throw Error(PTERUN_ERROR_INPUT,
                "there is no method '" + name + "'; the program has [" + names + "]");
  }

  std::shared_ptr<pterun_program> program_;
  std::shared_ptr<Shared> shared_;
};

// As pterun_load_options, where an empty string stands for NULL.
struct LoadOptions {
  std::string device;
  std::string cache;
  int32_t threads = 0;
  pterun_precision precision = PTERUN_PRECISION_F32;
  int64_t memory_limit = 0;
  int64_t loop_turns_limit = 0;
  int64_t values_limit = 0;
};

// A verified .pte file and its weights. It is also its own default session.
class Program : public Session {
 public:
  // `data` names the .ptd files of a program that keeps its weights outside itself.
  explicit Program(const std::string& path, const std::vector<std::string>& data = {},
                   pterun_precision precision = PTERUN_PRECISION_F32)
      : Program(Load({path.c_str(), nullptr, 0}, SourcesAt(data), WithPrecision(precision))) {}

  // Bytes must stay unchanged while the program, a copy of it or one of its sessions exists.
  explicit Program(const pterun_source& pte, const std::vector<pterun_source>& data = {},
                   pterun_precision precision = PTERUN_PRECISION_F32)
      : Program(Load(pte, data, WithPrecision(precision))) {}

  // The same two, with all the options.
  static Program load(const std::string& path, const LoadOptions& options,
                      const std::vector<std::string>& data = {}) {
    return Program(Load({path.c_str(), nullptr, 0}, SourcesAt(data), options));
  }
  static Program load(const pterun_source& pte, const LoadOptions& options,
                      const std::vector<pterun_source>& data = {}) {
    return Program(Load(pte, data, options));
  }

  // A new one, which shares the weights.
  Session session(std::optional<uint64_t> seed = std::nullopt) const {
    pterun_session* session;
    check(pterun_session_new(get(), seed ? &*seed : nullptr, &session));
    return {program_, {session, pterun_session_free}};
  }

  std::vector<std::string> method_names() const {
    std::vector<std::string> names;
    while (const pterun_method_info* info = InfoAt(names.size())) names.emplace_back(info->name);
    return names;
  }

  // Describes a method without loading it.
  const pterun_method_info& metadata(const std::string& name = "forward") const {
    return *InfoAt(IndexOf(name));
  }

  const pterun_program* get() const { return program_.get(); }

 private:
  struct Loaded {
    std::shared_ptr<pterun_program> program;
  };
  explicit Program(const Loaded& loaded) : Session(loaded.program) {}

  static LoadOptions WithPrecision(pterun_precision precision) {
    LoadOptions options;
    options.precision = precision;
    return options;
  }

  static std::vector<pterun_source> SourcesAt(const std::vector<std::string>& paths) {
    std::vector<pterun_source> sources;
    for (const std::string& path : paths) sources.push_back({path.c_str(), nullptr, 0});
    return sources;
  }

  static Loaded Load(const pterun_source& pte, const std::vector<pterun_source>& data,
                     const LoadOptions& given) {
    pterun_load_options options{};
    options.struct_size = sizeof(options);
    options.device = given.device.empty() ? nullptr : given.device.c_str();
    options.cache = given.cache.empty() ? nullptr : given.cache.c_str();
    options.threads = given.threads;
    options.precision = given.precision;
    options.memory_limit = given.memory_limit;
    options.loop_turns_limit = given.loop_turns_limit;
    options.values_limit = given.values_limit;
    pterun_program* program;
    check(pterun_program_load_with_options(&pte, data.data(), data.size(), &options, &program));
    return {{program, pterun_program_free}};
  }
};

inline int get_num_threads() { return pterun_get_num_threads(); }

inline void set_num_threads(int count) {
  if (pterun_set_num_threads(count)) return;
  throw Error(PTERUN_ERROR_INPUT, "the thread count is " + std::to_string(count) +
                                      ", but must be from 1 to " +
                                      std::to_string(PTERUN_MAX_THREADS));
}

// Adds a plugin's operators and backends to the process.
inline void load_library(const std::string& path) { check(pterun_load_library(path.c_str())); }

inline std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  while (const char* name = pterun_operator_name(names.size())) names.emplace_back(name);
  return names;
}

}  // namespace v1
}  // namespace pterun

#endif  // PTERUN_PTERUN_H_
