#include "runtime/llm/language_model.h"

#include <set>

#include "runtime/llm/caches.h"

namespace pterun {
namespace {

// A longer call is no faster, and needs more working memory.
constexpr int64_t kLongestChunk = 256;

const pterun_method_info* FindMethod(const Program& file, std::string_view name) {
  for (const MethodInfo& method : file.methods()) {
    if (method.get().name == name) return &method.get();
  }
  return nullptr;
}

// Exporters store facts as methods that only return constants.
std::vector<int64_t> Numbers(const Program& file, std::string_view name) {
  std::vector<int64_t> numbers;
  const pterun_method_info* method = FindMethod(file, name);
  for (size_t i = 0; method && i < method->output_count; ++i) {
    const pterun_value& output = method->outputs[i].example;
    if (output.kind == PTERUN_KIND_INT) numbers.push_back(output.as.integer);
  }
  return numbers;
}

std::optional<int64_t> Number(const Program& file, std::string_view name) {
  const std::vector<int64_t> numbers = Numbers(file, name);
  return numbers.empty() ? std::nullopt : std::optional(numbers[0]);
}

const pterun_method_info& FindMainMethod(const Program& file) {
  for (const char* name : {"decode", "forward", "prefill"}) {
    if (const pterun_method_info* method = FindMethod(file, name)) return *method;
  }
  Throw(PTERUN_ERROR_INPUT, "this is no language model: it has no method forward or decode");
}

bool ShareAllBuffers(const TokenMethod& first, const TokenMethod& second) {
  const auto names = [](const TokenMethod& method) {
    std::set<std::string> found;
    for (const State& state : method.plan().graph().states) found.insert(state.shared_as);
    return found;
  };
  const std::set<std::string> shared = names(first);
  return !shared.empty() && !shared.contains("") && shared == names(second);
}

}  // namespace

LanguageModel::LanguageModel(const std::shared_ptr<LoadedProgram>& program)
    : session_(std::make_shared<Session>(program, program->resources(), std::nullopt)) {
  const Program& file = program->file();
  LoadMethods(file);
  FindContext(file);
  for (const char* name : {"get_eos_ids", "get_eos_id"}) {
    std::ranges::copy(Numbers(file, name), std::back_inserter(end_tokens_));
  }
  info_.vocabulary_size = main_->vocabulary_size();
  info_.start_token = Number(file, "get_bos_id").value_or(-1);
  info_.end_tokens = end_tokens_.data();
  info_.end_token_count = end_tokens_.size();
}

void LanguageModel::LoadMethods(const Program& file) {
  const pterun_method_info& main = FindMainMethod(file);
  main_.emplace(*session_, main, /*needs_logits=*/true);
  has_cache_ = !main_->plan().graph().states.empty();
  if (main_->fewest_tokens() > 1 && (has_cache_ || !main_->gives_every_row())) {
    Throw(PTERUN_ERROR_UNSUPPORTED, main.name, " takes exactly ", main_->most_tokens(),
          " tokens; export it with a dynamic length, or beside a method decode that takes one");
  }
  const pterun_method_info* prefill = FindMethod(file, "prefill");
  if (!prefill || prefill == &main) return;
  prefill_.emplace(*session_, *prefill, /*needs_logits=*/false);
  // What it wrote to a cache of its own would be lost.
  if (!ShareAllBuffers(*main_, *prefill_)) prefill_.reset();
}

void LanguageModel::FindContext(const Program& file) {
  if (!has_cache_) {
    info_.context_length = main_->most_tokens();
    return;
  }
  const Caches caches = FindCaches(main_->plan().graph(), main_->plan().usage());
  std::optional<int64_t> length = Number(file, "get_max_context_len");
  // Some exporters give this the same meaning. To export_llm it is the longest call.
  if (!length) length = Number(file, "get_max_seq_len");
  // Only a ring buffer, which needs bookkeeping, can be shorter than the context.
  if (caches.length && !(length && caches.has_other_state)) {
    length = std::min(length.value_or(INT64_MAX), *caches.length);
  }
  if (length.value_or(0) < 1) {
    Throw(PTERUN_ERROR_UNSUPPORTED,
          "the file does not say how long its context is; export it with "
          "constant_methods={'get_max_context_len': N}");
  }
  info_.context_length = *length;
  can_rewind_ = main_->takes_positions() && !caches.has_other_state;
}

int64_t LanguageModel::CountReusable(std::span<const int64_t> tokens) const {
  // The last token is always computed, for its logits.
  const auto same = std::ranges::mismatch(held_, tokens.first(tokens.size() - 1)).in1;
  return same == held_.end() || can_rewind_ ? same - held_.begin() : 0;
}

std::span<const float> LanguageModel::Predict(std::span<const int64_t> tokens,
                                              const pterun_execute_options& options) {
  logits_.resize(info_.vocabulary_size);
  if (!has_cache_) {
    main_->Run(tokens, 0, logits_, options);
    return logits_;
  }
  const size_t reused = CountReusable(tokens);
  if (needs_reset_ || (reused < held_.size() && !can_rewind_)) session_->Reset();
  needs_reset_ = false;
  held_.resize(reused);
  while (held_.size() < tokens.size()) {
    if (options.should_stop && options.should_stop(options.context)) {
      Throw(PTERUN_ERROR_CANCELLED, "the call was cancelled");
    }
    FeedSome(tokens.subspan(held_.size()), options);
  }
  return logits_;
}

void LanguageModel::FeedSome(std::span<const int64_t> tokens,
                             const pterun_execute_options& options) {
  const int64_t left = std::ssize(tokens);
  const bool prefills = prefill_ && left > std::max<int64_t>(prefill_->fewest_tokens(), 2);
  const TokenMethod& method = prefills ? *prefill_ : *main_;
  const int64_t most = std::clamp(kLongestChunk, method.fewest_tokens(), method.most_tokens());
  const auto chunk = tokens.first(std::min(most, prefills ? left - 1 : left));
  try {
    // To stop within a call costs the whole cache, so one token is allowed to finish.
    method.Run(chunk, std::ssize(held_),
               chunk.size() == tokens.size() ? logits_ : std::span<float>(),
               chunk.size() > 1 ? options : pterun_execute_options{});
    held_.insert(held_.end(), chunk.begin(), chunk.end());
  } catch (...) {
    held_.clear();
    needs_reset_ = true;
    throw;
  }
}

}  // namespace pterun
