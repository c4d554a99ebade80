#include "pterun/device.h"
#include "pterun/session.h"
#include "runtime/api/handles.h"
#include "runtime/registry/sized_struct.h"

namespace {

using pterun::Guard;
using pterun::ReadSized;

std::optional<uint64_t> SeedOf(const uint64_t* seed) {
  return seed ? std::optional(*seed) : std::nullopt;
}

pterun_session NewSession(const std::shared_ptr<pterun::LoadedProgram>& program,
                          const uint64_t* seed) {
  return {std::make_shared<pterun::Session>(program, program->resources(), SeedOf(seed))};
}

}  // namespace

pterun_error* pterun_program_load_with_options(const pterun_source* pte, const pterun_source* data,
                                               size_t data_count,
                                               const pterun_load_options* options,
                                               pterun_program** program) {
  *program = nullptr;
  return Guard([&] {
    const auto loaded = std::make_shared<pterun::LoadedProgram>(
        *pte, std::span(data, data_count), ReadSized(options, "pterun_load_options"));
    *program = new pterun_program{loaded, NewSession(loaded, nullptr)};
  });
}

pterun_session* pterun_program_default_session(const pterun_program* program) {
  return &program->default_session;
}

pterun_error* pterun_session_new(const pterun_program* program, const uint64_t* seed,
                                 pterun_session** session) {
  *session = nullptr;
  return Guard([&] { *session = new pterun_session(NewSession(program->loaded, seed)); });
}

pterun_error* pterun_session_copy(const pterun_session* session, const uint64_t* seed,
                                  pterun_session** copy) {
  *copy = nullptr;
  return Guard([&] { *copy = new pterun_session{session->session->Copy(SeedOf(seed))}; });
}

void pterun_session_free(pterun_session* session) {
  delete session;
  pterun::ReturnFreedMemoryIfMuch();
}

pterun_error* pterun_session_load_method(pterun_session* session, const char* name,
                                         pterun_method** method) {
  *method = nullptr;
  return Guard([&] { *method = new pterun_method{session->session->LoadMethod(name)}; });
}

void pterun_session_reset(pterun_session* session) { session->session->Reset(); }

void pterun_session_cancel(pterun_session* session) { session->session->Cancel(); }

const pterun_use* pterun_method_cpu_operator(const pterun_method* method, size_t index) {
  const std::vector<pterun_use>& uses = method->planned().plan().cpu_operators();
  return index < uses.size() ? &uses[index] : nullptr;
}

pterun_error* pterun_method_execute_with_options(pterun_method* method, const pterun_value* inputs,
                                                 size_t input_count, pterun_value* outputs,
                                                 size_t output_count,
                                                 const pterun_execute_options* options) {
  return Guard([&] {
    method->Execute({inputs, input_count}, {outputs, output_count},
                    ReadSized(options, "pterun_execute_options"));
  });
}

pterun_error* pterun_register_device(const pterun_device* declaration) {
  return Guard([&] { pterun::RegisterDevice(ReadSized(declaration, "pterun_device")); });
}
