#pragma once

#include "runtime/llm/language_model.h"
#include "runtime/llm/sampler.h"

namespace pterun {

// The token loop. pterun/llm.h has the contracts.
class Generator {
 public:
  explicit Generator(const std::shared_ptr<LoadedProgram>& program) : model_(program) {}

  const pterun_llm_info& info() const { return model_.info(); }
  const pterun_progress& progress() const { return progress_; }

  void Start(std::span<const int64_t> prompt, const pterun_generate_options& options,
             const pterun_sampling& sampling);
  int64_t Next(const pterun_execute_options& options);

 private:
  LanguageModel model_;
  std::atomic<bool> is_busy_ = false;

  std::optional<Sampler> sampler_;
  std::vector<int64_t> tokens_;  // The prompt, and the answer so far.
  std::vector<int64_t> end_tokens_;
  int64_t max_tokens_ = 0;
  pterun_progress progress_{};
};

}  // namespace pterun
