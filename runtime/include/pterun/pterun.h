// Loads and runs ExecuTorch programs from C++17.
//
// All of it is inline over pterun/c_api.h, so it works with any compiler and standard library.
// Copies of a Tensor, Method or Program share what they refer to, and threads may share them.
#ifndef PTERUN_PTERUN_H_
#define PTERUN_PTERUN_H_

#include <map>
#include <mutex>

#include "pterun/threadpool.h"
#include "pterun/value.h"

namespace pterun {
inline namespace v0 {

// One entry point of a program, optimized and ready to run. It does not need its program.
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
  friend class Program;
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

// A verified .pte file.
class Program {
 public:
  // `data` names the .ptd files of a program that keeps its weights outside itself.
  explicit Program(const std::string& path, const std::vector<std::string>& data = {},
                   pterun_precision precision = PTERUN_PRECISION_F32)
      : precision_(precision) {
    std::vector<pterun_source> sources;
    for (const std::string& file : data) sources.push_back({file.c_str(), nullptr, 0});
    Load({path.c_str(), nullptr, 0}, sources);
  }

  // Bytes must stay unchanged while the program or a copy of it exists.
  explicit Program(const pterun_source& pte, const std::vector<pterun_source>& data = {},
                   pterun_precision precision = PTERUN_PRECISION_F32)
      : precision_(precision) {
    Load(pte, data);
  }

  std::vector<std::string> method_names() const {
    std::vector<std::string> names;
    while (const pterun_method_info* info = pterun_program_method_info(get(), names.size())) {
      names.emplace_back(info->name);
    }
    return names;
  }

  // Describes a method without loading it.
  const pterun_method_info& metadata(const std::string& name = "forward") const {
    std::string others;
    for (size_t i = 0; const pterun_method_info* info = pterun_program_method_info(get(), i); ++i) {
      if (info->name == name) return *info;
      others += (i > 0 ? ", " : "") + std::string(info->name);
    }
    throw Error(PTERUN_ERROR_INPUT,
                "there is no method '" + name + "'; the program has [" + others + "]");
  }

  // Optimizes the method on the first call, and returns that same one from then on.
  Method load_method(const std::string& name = "forward") const {
    const std::lock_guard<std::mutex> lock(shared_->mutex);
    if (const auto found = shared_->loaded.find(name); found != shared_->loaded.end()) {
      return found->second;
    }
    const size_t output_count = metadata(name).output_count;
    pterun_method* method;
    check(pterun_method_load_at_precision(get(), name.c_str(), precision_, &method));
    return shared_->loaded.emplace(name, Method(method, output_count)).first->second;
  }

  // Runs the method "forward".
  template <typename... Inputs>
  std::vector<Value> operator()(const Inputs&... inputs) const {
    return load_method()(inputs...);
  }

  const pterun_program* get() const { return shared_->program; }

 private:
  struct Shared {
    ~Shared() { pterun_program_free(program); }

    pterun_program* program = nullptr;
    std::mutex mutex;
    std::map<std::string, Method> loaded;
  };

  void Load(const pterun_source& pte, const std::vector<pterun_source>& data) {
    check(pterun_program_load(&pte, data.data(), data.size(), &shared_->program));
  }

  pterun_precision precision_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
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

}  // namespace v0
}  // namespace pterun

#endif  // PTERUN_PTERUN_H_
