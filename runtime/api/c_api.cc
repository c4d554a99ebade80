#include "pterun/c_api.h"

#include "runtime/executor/method.h"
#include "runtime/executor/named_inputs.h"
#include "runtime/executor/state_store.h"
#include "runtime/graph/limits.h"
#include "runtime/passes/passes.h"
#include "runtime/reader/buffer_infos.h"
#include "runtime/reader/read_method.h"
#include "runtime/registry/libraries.h"
#include "runtime/registry/registry.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

struct pterun_program : pterun::Program {
  using Program::Program;
  mutable pterun::StateStore states;
};

struct pterun_method : pterun::Method {
  pterun_method(pterun::Graph graph, std::shared_ptr<const pterun::CallSignature> signature,
                pterun::BufferInfos buffers)
      : Method(std::move(graph)), signature(std::move(signature)), buffers(std::move(buffers)) {}

  const std::shared_ptr<const pterun::CallSignature> signature;
  const pterun::BufferInfos buffers;
};

using pterun::Guard;

// Copies whatever constants the graph still borrows.
static void OwnConstants(pterun::Graph& graph) {
  [[maybe_unused]] size_t bytes = 0;
  for (const pterun::Value& value : graph.values) {
    if (!value.tensor || !value.tensor->storage) continue;
    value.tensor->storage->Own();
    bytes += value.tensor->storage->bytes().size();
  }
#ifdef __GLIBC__
  // The weights that folding has freed lie between those that it keeps, where glibc leaves them
  // resident.
  if (bytes >= 8 << 20) malloc_trim(0);
#endif
}

const char* pterun_dtype_name(pterun_dtype dtype) {
  return pterun::FindDType(dtype) ? pterun::FindDType(dtype)->name : nullptr;
}

size_t pterun_dtype_size(pterun_dtype dtype) {
  return pterun::FindDType(dtype) ? pterun::FindDType(dtype)->size : 0;
}

pterun_error* pterun_program_load(const pterun_source* pte, const pterun_source* data,
                                  size_t data_count, pterun_program** program) {
  *program = nullptr;
  return Guard([&] { *program = new pterun_program(*pte, {data, data_count}); });
}

void pterun_program_free(pterun_program* program) { delete program; }

int64_t pterun_program_weight_bytes(const pterun_program* program) {
  return program->weight_bytes();
}

size_t pterun_program_method_count(const pterun_program* program) {
  return program->methods().size();
}

const pterun_method_info* pterun_program_method_info(const pterun_program* program, size_t index) {
  return index < program->methods().size() ? &program->methods()[index].get() : nullptr;
}

const pterun_signature* pterun_program_method_signature(const pterun_program* program,
                                                        size_t index) {
  if (index >= program->methods().size()) return nullptr;
  return &program->methods()[index].signature()->get();
}

pterun_error* pterun_method_load(const pterun_program* program, const char* name,
                                 pterun_method** method) {
  return pterun_method_load_at_precision(program, name, PTERUN_PRECISION_F32, method);
}

pterun_error* pterun_method_load_at_precision(const pterun_program* program, const char* name,
                                              pterun_precision precision, pterun_method** method) {
  *method = nullptr;
  const auto load = [&] {
    if (precision != PTERUN_PRECISION_F32 && precision != PTERUN_PRECISION_BF16) {
      pterun::Throw(PTERUN_ERROR_INPUT, "no precision is ", precision);
    }
    pterun::Graph graph = pterun::ReadMethod(*program, name);
    const auto& signature = program->methods()[program->IndexOf(name)].signature();
    pterun::BufferInfos buffers(program->Plan(name), graph);
    graph.input_names = signature->input_names();
    pterun::Optimize(graph, {.precision = precision});
    OwnConstants(graph);
    program->states.Allocate(graph);
    *method = new pterun_method(std::move(graph), signature, std::move(buffers));
  };
  return Guard([&] { pterun::WithContext([&] { return name; }, load); });
}

void pterun_method_free(pterun_method* method) { delete method; }

const pterun_signature* pterun_method_signature(const pterun_method* method) {
  return &method->signature->get();
}

const pterun_buffer_info* pterun_method_buffer_info(const pterun_method* method, size_t index) {
  return method->buffers.At(index);
}

pterun_error* pterun_method_execute(pterun_method* method, const pterun_value* inputs,
                                    size_t input_count, pterun_value* outputs,
                                    size_t output_count) {
  return pterun_method_profile(method, inputs, input_count, outputs, output_count, nullptr,
                               nullptr);
}

pterun_error* pterun_method_execute_named(pterun_method* method, const char* const* names,
                                          const pterun_value* inputs, size_t input_count,
                                          pterun_value* outputs, size_t output_count) {
  const pterun::Graph& graph = method->graph();
  const auto order = [&] {
    return pterun::OrderInputs(graph, method->signature->get().needs_names, names,
                               {inputs, input_count});
  };
  return Guard([&] {
    const auto ordered = pterun::WithContext([&] { return graph.name; }, order);
    method->Execute(ordered, {outputs, output_count}, {nullptr, nullptr});
  });
}

pterun_error* pterun_method_profile(pterun_method* method, const pterun_value* inputs,
                                    size_t input_count, pterun_value* outputs, size_t output_count,
                                    void (*observe)(void*, const pterun_event*), void* context) {
  return Guard(
      [&] { method->Execute({inputs, input_count}, {outputs, output_count}, {observe, context}); });
}

void pterun_method_reset(pterun_method* method) { method->Reset(); }

void pterun_output_free(pterun_value* output) { pterun::FreeOutput(*output); }

const char* pterun_operator_name(size_t index) { return pterun::OperatorRegistry().NameAt(index); }

const char* pterun_backend_name(size_t index) { return pterun::BackendRegistry().NameAt(index); }

pterun_error* pterun_load_library(const char* path) {
  return Guard([&] { pterun::LoadPlugin(path); });
}

void pterun_plugin_start(pterun_error* (*start)(void)) {
  if (pterun_error* error = start()) {
    pterun_error_free(Guard([&] { pterun::ReportPluginFailure(pterun_error_get_message(error)); }));
    pterun_error_free(error);
  }
}

pterun_error* pterun_get_limit(pterun_limit limit, int64_t* value) {
  return Guard([&] { *value = pterun::GetLimit(limit); });
}

pterun_error* pterun_set_limit(pterun_limit limit, int64_t value) {
  return Guard([&] { pterun::SetLimit(limit, value); });
}
