#include "pterun/c_api.h"

#include "runtime/api/handles.h"
#include "runtime/executor/named_inputs.h"
#include "runtime/graph/limits.h"
#include "runtime/registry/libraries.h"
#include "runtime/registry/registry.h"

using pterun::Guard;

const char* pterun_dtype_name(pterun_dtype dtype) {
  return pterun::FindDType(dtype) ? pterun::FindDType(dtype)->name : nullptr;
}

size_t pterun_dtype_size(pterun_dtype dtype) {
  return pterun::FindDType(dtype) ? pterun::FindDType(dtype)->size : 0;
}

pterun_error* pterun_program_load(const pterun_source* pte, const pterun_source* data,
                                  size_t data_count, pterun_program** program) {
  return pterun_program_load_with_options(pte, data, data_count, nullptr, program);
}

void pterun_program_free(pterun_program* program) {
  if (!program) return;
  delete program;
  pterun::ReturnFreedMemoryIfMuch();
}

int64_t pterun_program_weight_bytes(const pterun_program* program) {
  return program->loaded->file().weight_bytes();
}

pterun_error* pterun_program_bundled_case(const pterun_program* program, size_t index,
                                          const pterun_bundled_case** found) {
  *found = nullptr;
  return Guard([&] {
    const pterun::Source& source = program->loaded->file().source();
    source.CheckUnchanged();
    if (index < source.cases().size()) *found = &source.cases()[index];
  });
}

size_t pterun_program_method_count(const pterun_program* program) {
  return program->loaded->file().methods().size();
}

const pterun_method_info* pterun_program_method_info(const pterun_program* program, size_t index) {
  if (index >= pterun_program_method_count(program)) return nullptr;
  return &program->loaded->file().methods()[index].get();
}

const pterun_signature* pterun_program_method_signature(const pterun_program* program,
                                                        size_t index) {
  if (index >= pterun_program_method_count(program)) return nullptr;
  return &program->loaded->file().methods()[index].signature()->get();
}

pterun_error* pterun_method_load(const pterun_program* program, const char* name,
                                 pterun_method** method) {
  return pterun_method_load_at_precision(program, name, program->loaded->precision(), method);
}

pterun_error* pterun_method_load_at_precision(const pterun_program* program, const char* name,
                                              pterun_precision precision, pterun_method** method) {
  *method = nullptr;
  pterun::Session& session = *program->default_session.session;
  return Guard([&] { *method = new pterun_method{session.LoadSeparateMethod(name, precision)}; });
}

void pterun_method_free(pterun_method* method) {
  delete method;
  pterun::ReturnFreedMemoryIfMuch();
}

const pterun_signature* pterun_method_signature(const pterun_method* method) {
  return &method->planned().signature->get();
}

const pterun_buffer_info* pterun_method_buffer_info(const pterun_method* method, size_t index) {
  return method->planned().buffers.At(index);
}

pterun_error* pterun_method_execute(pterun_method* method, const pterun_value* inputs,
                                    size_t input_count, pterun_value* outputs,
                                    size_t output_count) {
  return Guard([&] { method->Execute({inputs, input_count}, {outputs, output_count}, {}); });
}

pterun_error* pterun_method_execute_named(pterun_method* method, const char* const* names,
                                          const pterun_value* inputs, size_t input_count,
                                          pterun_value* outputs, size_t output_count) {
  const pterun::Graph& graph = method->planned().plan().graph();
  const auto order = [&] {
    return pterun::OrderInputs(graph, pterun_method_signature(method)->needs_names, names,
                               {inputs, input_count});
  };
  return Guard([&] {
    const auto ordered = pterun::WithContext([&] { return graph.name; }, order);
    method->Execute(ordered, {outputs, output_count}, {});
  });
}

pterun_error* pterun_method_profile(pterun_method* method, const pterun_value* inputs,
                                    size_t input_count, pterun_value* outputs, size_t output_count,
                                    void (*observe)(void*, const pterun_event*), void* context) {
  pterun_execute_options options{};
  options.context = context;
  options.observe = observe;
  return Guard([&] { method->Execute({inputs, input_count}, {outputs, output_count}, options); });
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
  return Guard([&] { *value = pterun::GetProcessLimit(limit); });
}

pterun_error* pterun_set_limit(pterun_limit limit, int64_t value) {
  return Guard([&] { pterun::SetProcessLimit(limit, value); });
}
