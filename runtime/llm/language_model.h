#pragma once

#include "pterun/llm.h"
#include "runtime/llm/token_method.h"

namespace pterun {

// A file's conventions, and a session that has seen some tokens.
class LanguageModel {
 public:
  explicit LanguageModel(const std::shared_ptr<LoadedProgram>& program);
  LanguageModel(const LanguageModel&) = delete;

  const pterun_llm_info& info() const { return info_; }

  // How many of the first tokens Predict() would not compute.
  int64_t CountReusable(std::span<const int64_t> tokens) const;
  // The logits that follow the tokens, which must be valid and fit the context. They last until the
  // next call, which may also follow a failure.
  std::span<const float> Predict(std::span<const int64_t> tokens,
                                 const pterun_execute_options& options);

 private:
  void LoadMethods(const Program& file);
  void FindContext(const Program& file);
  void FeedSome(std::span<const int64_t> tokens, const pterun_execute_options& options);

  const std::shared_ptr<Session> session_;
  std::optional<TokenMethod> main_;
  std::optional<TokenMethod> prefill_;  // On the same buffers. Its outputs are not used.
  bool has_cache_ = false;
  bool can_rewind_ = false;
  std::vector<int64_t> end_tokens_;
  pterun_llm_info info_{};

  std::vector<int64_t> held_;  // In the session's buffers.
  bool needs_reset_ = false;
  std::vector<float> logits_;
};

}  // namespace pterun
