// pterun/llm.h, for pterun.llm.
#pragma once

#include <vector>

#include "bindings/closable.h"
#include "bindings/interrupts.h"
#include "pterun/llm.h"

namespace pterun::python {

class Generator : public Closable<pterun_generator> {
 public:
  explicit Generator(const pterun_program* program) {
    pterun_generator* generator;
    CallReleased(pterun_generator_new, program, &generator);
    Open({generator, pterun_generator_free});
  }

  pybind11::tuple Info() const {
    const std::shared_ptr<pterun_generator> generator = Get();
    const pterun_llm_info& info = *pterun_generator_info(generator.get());
    pybind11::list end_tokens;
    for (size_t i = 0; i < info.end_token_count; ++i) end_tokens.append(info.end_tokens[i]);
    return pybind11::make_tuple(info.vocabulary_size, info.context_length, info.start_token,
                                end_tokens);
  }

  void Start(const pybind11::list& prompt, const pybind11::tuple& settings, int64_t max_tokens,
             const pybind11::list& end_tokens) const {
    const uint64_t seed = settings[5].is_none() ? 0 : settings[5].cast<uint64_t>();
    const pterun_sampling sampling{.struct_size = sizeof(sampling),
                                   .repetition_penalty = settings[0].cast<double>(),
                                   .temperature = settings[1].cast<double>(),
                                   .top_k = settings[2].cast<int64_t>(),
                                   .top_p = settings[3].cast<double>(),
                                   .min_p = settings[4].cast<double>(),
                                   .seed = settings[5].is_none() ? nullptr : &seed};
    const std::vector<int64_t> tokens = ToTokens(prompt), ends = ToTokens(end_tokens);
    const pterun_generate_options options{.struct_size = sizeof(options),
                                          .sampling = &sampling,
                                          .max_tokens = max_tokens,
                                          .end_tokens = ends.data(),
                                          .end_token_count = ends.size()};
    RaiseIfError(pterun_generator_start(Get().get(), tokens.data(), tokens.size(), &options));
  }

  int64_t Next() const {
    InterruptPoller poller;
    int64_t token;
    poller.Finish(
        TryReleased(pterun_generator_next, Get().get(), poller.should_stop(), &poller, &token));
    return token;
  }

  pybind11::tuple Progress() const {
    const pterun_progress now = *pterun_generator_progress(Get().get());
    return pybind11::make_tuple(now.ending, now.reused_tokens, now.prompt_tokens, now.drawn_tokens,
                                now.prompt_seconds, now.answer_seconds);
  }

 private:
  static std::vector<int64_t> ToTokens(const pybind11::list& list) {
    std::vector<int64_t> tokens;
    for (const pybind11::handle item : list) tokens.push_back(item.cast<int64_t>());
    return tokens;
  }
};

}  // namespace pterun::python
