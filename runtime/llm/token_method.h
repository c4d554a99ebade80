#pragma once

#include "runtime/session/session.h"

namespace pterun {

// A method that takes tokens as [1, count], and perhaps their first position or all their
// positions. It gives logits as [1, vocabulary] or [1, count, vocabulary].
class TokenMethod {
 public:
  // Throws if the file declares it otherwise, before anything is loaded.
  TokenMethod(Session& session, const pterun_method_info& info, bool needs_logits);

  const Plan& plan() const { return method_.planned().plan(); }
  bool takes_positions() const { return layout_.positions >= 0; }
  int64_t vocabulary_size() const { return layout_.vocabulary_size; }
  bool gives_every_row() const { return layout_.gives_every_row; }
  int64_t most_tokens() const { return inputs_[layout_.tokens].sizes[1]; }
  int64_t fewest_tokens() const { return inputs_[layout_.tokens].is_dynamic ? 1 : most_tokens(); }

  // Pads the tokens at their end if they are too few. Unless `logits` is empty, it gets those that
  // follow the last token.
  void Run(std::span<const int64_t> tokens, int64_t position, std::span<float> logits,
           const pterun_execute_options& options) const;

 private:
  // Which inputs and output are which, or -1.
  struct Layout {
    int tokens = -1;
    int positions = -1;
    int logits = -1;
    int64_t vocabulary_size = 0;
    bool gives_every_row = false;
  };
  static Layout Recognize(const pterun_method_info& info, bool needs_logits);

  const Layout layout_;
  const std::vector<pterun_value_info> inputs_;
  const size_t output_count_;
  const Method method_;
};

}  // namespace pterun
