#include "pterun/llm.h"
#include "runtime/api/handles.h"
#include "runtime/llm/generator.h"
#include "runtime/registry/sized_struct.h"

using pterun::Guard;
using pterun::ReadSized;

struct pterun_sampler : pterun::Sampler {
  using Sampler::Sampler;
};

struct pterun_generator : pterun::Generator {
  using Generator::Generator;
};

pterun_error* pterun_sampler_new(const pterun_sampling* sampling, pterun_sampler** sampler) {
  *sampler = nullptr;
  return Guard([&] { *sampler = new pterun_sampler(ReadSized(sampling, "pterun_sampling")); });
}

void pterun_sampler_free(pterun_sampler* sampler) { delete sampler; }

pterun_error* pterun_sampler_draw(pterun_sampler* sampler, const float* logits, size_t count,
                                  const int64_t* seen, size_t seen_count, int64_t* token) {
  return Guard([&] { *token = sampler->Draw({logits, count}, {seen, seen_count}); });
}

pterun_error* pterun_generator_new(const pterun_program* program, pterun_generator** generator) {
  *generator = nullptr;
  return Guard([&] { *generator = new pterun_generator(program->loaded); });
}

void pterun_generator_free(pterun_generator* generator) {
  delete generator;
  pterun::ReturnFreedMemoryIfMuch();
}

const pterun_llm_info* pterun_generator_info(const pterun_generator* generator) {
  return &generator->info();
}

pterun_error* pterun_generator_start(pterun_generator* generator, const int64_t* prompt,
                                     size_t count, const pterun_generate_options* options) {
  return Guard([&] {
    const pterun_generate_options given = ReadSized(options, "pterun_generate_options");
    generator->Start({prompt, count}, given, ReadSized(given.sampling, "pterun_sampling"));
  });
}

pterun_error* pterun_generator_next(pterun_generator* generator, bool (*should_stop)(void*),
                                    void* context, int64_t* token) {
  *token = -1;
  pterun_execute_options options{};
  options.context = context;
  options.should_stop = should_stop;
  return Guard([&] { *token = generator->Next(options); });
}

const pterun_progress* pterun_generator_progress(const pterun_generator* generator) {
  return &generator->progress();
}
