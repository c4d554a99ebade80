#include "runtime/llm/generator.h"

#include <chrono>

namespace pterun {
namespace {

class Turn {
 public:
  explicit Turn(std::atomic<bool>& is_busy) : is_busy_(is_busy) {
    if (!is_busy.exchange(true)) return;
    Throw(PTERUN_ERROR_STATE, "another call is using this conversation; give each thread its own");
  }
  Turn(const Turn&) = delete;
  ~Turn() { is_busy_ = false; }

 private:
  std::atomic<bool>& is_busy_;
};

void CheckPrompt(std::span<const int64_t> prompt, const pterun_llm_info& info) {
  if (prompt.empty()) Throw(PTERUN_ERROR_INPUT, "the prompt is empty");
  if (std::ssize(prompt) > info.context_length) {
    Throw(PTERUN_ERROR_LIMIT, "the context is full: the prompt has ", prompt.size(),
          " tokens, but the model was exported for ", info.context_length,
          "; shorten it, or export the model with a longer context");
  }
  for (const int64_t token : prompt) {
    if (token >= 0 && token < info.vocabulary_size) continue;
    Throw(PTERUN_ERROR_INPUT, "the tokenizer does not fit the model: the prompt has token ", token,
          ", but the model knows ", info.vocabulary_size, " tokens");
  }
}

}  // namespace

void Generator::Start(std::span<const int64_t> prompt, const pterun_generate_options& options,
                      const pterun_sampling& sampling) {
  const Turn turn(is_busy_);
  CheckPrompt(prompt, info());
  if (options.max_tokens < 0) Throw(PTERUN_ERROR_INPUT, "max_tokens is ", options.max_tokens);
  sampler_ = Sampler(sampling);
  tokens_.assign(prompt.begin(), prompt.end());
  end_tokens_.assign(info().end_tokens, info().end_tokens + info().end_token_count);
  std::copy_n(options.end_tokens, options.end_token_count, std::back_inserter(end_tokens_));
  max_tokens_ = options.max_tokens;
  progress_ = {};
}

int64_t Generator::Next(const pterun_execute_options& options) {
  const Turn turn(is_busy_);
  if (tokens_.empty()) Throw(PTERUN_ERROR_STATE, "no answer has been started");
  if (progress_.ending != PTERUN_ENDING_NONE) return -1;
  const bool is_first = progress_.drawn_tokens == 0;
  if (is_first) {
    progress_.reused_tokens = model_.CountReusable(tokens_);
    progress_.prompt_tokens = std::ssize(tokens_) - progress_.reused_tokens;
  }
  const auto start = std::chrono::steady_clock::now();
  const int64_t token = sampler_->Draw(model_.Predict(tokens_, options), tokens_);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  (is_first ? progress_.prompt_seconds : progress_.answer_seconds) += taken.count();
  ++progress_.drawn_tokens;

  if (std::ranges::count(end_tokens_, token)) {
    progress_.ending = PTERUN_ENDING_END_TOKEN;
    return -1;
  }
  tokens_.push_back(token);
  if (progress_.drawn_tokens == max_tokens_) {
    progress_.ending = PTERUN_ENDING_MAX_TOKENS;
  } else if (std::ssize(tokens_) > info().context_length) {
    progress_.ending = PTERUN_ENDING_FULL_CONTEXT;
  }
  return token;
}

}  // namespace pterun
