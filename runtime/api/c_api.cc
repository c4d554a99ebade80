#include "pterun/c_api.h"

#include "runtime/executor/method.h"
#include "runtime/executor/state_store.h"
#include "runtime/passes/passes.h"
#include "runtime/reader/read_method.h"
#include "runtime/registry/registry.h"

struct pterun_program : pterun::Program {
  using Program::Program;
  mutable pterun::StateStore states;
};

struct pterun_method : pterun::Method {
  using Method::Method;
};

using pterun::Guard;

pterun_error* pterun_program_load(const pterun_source* pte, const pterun_source* data,
                                  size_t data_count, pterun_program** program) {
  *program = nullptr;
  return Guard([&] { *program = new pterun_program(*pte, {data, data_count}); });
}

void pterun_program_free(pterun_program* program) { delete program; }

size_t pterun_program_method_count(const pterun_program* program) {
  return program->methods().size();
}

const pterun_method_info* pterun_program_method_info(const pterun_program* program, size_t index) {
  return index < program->methods().size() ? &program->methods()[index] : nullptr;
}

pterun_error* pterun_method_load(const pterun_program* program, const char* name,
                                 pterun_method** method) {
  *method = nullptr;
  const auto load = [&] {
    pterun::Graph graph = pterun::ReadMethod(*program, name);
    pterun::Optimize(graph);
    program->states.Allocate(graph);
    *method = new pterun_method(std::move(graph));
  };
  return Guard([&] { pterun::WithContext([&] { return name; }, load); });
}

void pterun_method_free(pterun_method* method) { delete method; }

pterun_error* pterun_method_execute(pterun_method* method, const pterun_value* inputs,
                                    size_t input_count, pterun_value* outputs,
                                    size_t output_count) {
  return Guard([&] { method->Execute({inputs, input_count}, {outputs, output_count}); });
}

void pterun_output_free(pterun_value* output) { pterun::FreeOutput(*output); }

const char* pterun_operator_name(size_t index) { return pterun::OperatorRegistry().NameAt(index); }

const char* pterun_backend_name(size_t index) { return pterun::BackendRegistry().NameAt(index); }
