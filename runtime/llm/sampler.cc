#include "runtime/llm/sampler.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "runtime/support/error.h"
#include "runtime/weights/hasher.h"

namespace pterun {
namespace {

// A million tokens of this weight have less than one chance in ten million together.
constexpr double kLeastLogWeight = -30;

void RequireWithin(const char* name, double value, double most) {
  if (value >= 0 && value <= most) return;
  Throw(PTERUN_ERROR_INPUT, name, " is ", value, ", but must be ",
        most == 1 ? "from 0 to 1" : "finite and not negative");
}

}  // namespace

Sampler::Sampler(const pterun_sampling& sampling)
    : sampling_(sampling), random_(sampling.seed ? *sampling.seed : RandomSeed()) {
  RequireWithin("repetition_penalty", sampling.repetition_penalty, FLT_MAX);
  RequireWithin("temperature", sampling.temperature, FLT_MAX);
  RequireWithin("top_k", double(sampling.top_k), FLT_MAX);
  RequireWithin("top_p", sampling.top_p, 1);
  RequireWithin("min_p", sampling.min_p, 1);
}

int64_t Sampler::Draw(std::span<const float> logits, std::span<const int64_t> seen) {
  logits = Penalize(logits, seen);
  float highest = -INFINITY;
  int64_t likeliest = 0;
  for (int64_t token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] <= highest) [[likely]]
      continue;
    if (!std::isfinite(logits[token])) {
      Throw(PTERUN_ERROR_EXECUTION, "the logit of token ", token, " is ", logits[token]);
    }
    highest = logits[token];
    likeliest = token;
  }
  if (highest == -INFINITY) Throw(PTERUN_ERROR_EXECUTION, "the logits rule out every token");
  if (sampling_.temperature == 0) return likeliest;

  Collect(logits, highest);
  if (sampling_.top_p > 0 && sampling_.top_p < 1) KeepNucleus();
  std::erase_if(candidates_, [&](const Candidate& one) { return one.weight < sampling_.min_p; });
  double rest = double(random_() >> 11) * 0x1p-53 * TotalWeight();
  for (const Candidate& candidate : candidates_) {
    rest -= candidate.weight;
    if (rest < 0) return candidate.token;
  }
  return likeliest;
}

std::span<const float> Sampler::Penalize(std::span<const float> logits,
                                         std::span<const int64_t> seen) {
  const double penalty = sampling_.repetition_penalty;
  if (penalty == 0 || penalty == 1) return logits;
  penalized_.assign(logits.begin(), logits.end());
  for (const int64_t token : seen) {
    if (token < 0 || token >= std::ssize(logits)) {
      Throw(PTERUN_ERROR_INPUT, "token ", token, " is not among the ", logits.size(), " logits");
    }
    const double logit = logits[token], changed = logit > 0 ? logit / penalty : logit * penalty;
    if (std::isfinite(logit)) penalized_[token] = std::clamp<double>(changed, -FLT_MAX, FLT_MAX);
  }
  return penalized_;
}

void Sampler::Collect(std::span<const float> logits, float highest) {
  const double temperature = sampling_.temperature;
  const double lowest = highest + kLeastLogWeight * temperature;
  candidates_.clear();
  for (int64_t token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] >= lowest) candidates_.push_back({logits[token], 0, token});
  }
  if (sampling_.top_k > 0 && sampling_.top_k < std::ssize(candidates_)) {
    std::partial_sort(candidates_.begin(), candidates_.begin() + sampling_.top_k,
                      candidates_.end());
    candidates_.resize(sampling_.top_k);
  }
  for (Candidate& candidate : candidates_) {
    candidate.weight = std::exp(float((double(candidate.logit) - highest) / temperature));
  }
}

// The nucleus is usually a small part of the vocabulary, so only as much is sorted as it needs.
void Sampler::KeepNucleus() {
  const double wanted = sampling_.top_p * TotalWeight();
  double sum = 0;
  size_t kept = 0;
  for (size_t sorted = 0; kept < candidates_.size() && sum < wanted; ++kept) {
    if (kept == sorted) {
      sorted = std::min(candidates_.size(), 16 * sorted + 64);
      std::partial_sort(candidates_.begin() + kept, candidates_.begin() + sorted,
                        candidates_.end());
    }
    sum += candidates_[kept].weight;
  }
  candidates_.resize(kept);
}

double Sampler::TotalWeight() const {
  double total = 0;
  for (const Candidate& candidate : candidates_) total += candidate.weight;
  return total;
}

}  // namespace pterun
