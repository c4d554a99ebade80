#pragma once

#include <random>
#include <span>
#include <vector>

#include "pterun/llm.h"

namespace pterun {

// pterun/llm.h has the contract. Of tokens that are equally likely, the lowest ranks first.
class Sampler {
 public:
  // Throws if a number is out of range.
  explicit Sampler(const pterun_sampling& sampling);

  int64_t Draw(std::span<const float> logits, std::span<const int64_t> seen);

 private:
  struct Candidate {
    float logit;
    float weight;  // 1 for the likeliest.
    int64_t token;

    bool operator<(const Candidate& other) const {
      return logit != other.logit ? logit > other.logit : token < other.token;
    }
  };

  std::span<const float> Penalize(std::span<const float> logits, std::span<const int64_t> seen);
  void Collect(std::span<const float> logits, float highest);
  void KeepNucleus();
  double TotalWeight() const;

  pterun_sampling sampling_;
  std::mt19937_64 random_;  // The standard fixes its numbers, so a seed means the same everywhere.
  std::vector<float> penalized_;
  std::vector<Candidate> candidates_;
};

}  // namespace pterun
