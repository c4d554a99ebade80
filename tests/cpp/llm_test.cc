// pterun/llm.h: what only a caller in C can reach.

#include "pterun/llm.h"

#include <cmath>
#include <set>

#include "doctest/doctest.h"
#include "pterun/pterun.h"

// As in C, the fields that are left out are zero.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

namespace {

using Tokens = std::vector<int64_t>;

std::set<int64_t> Drawn(pterun_sampling sampling, const std::vector<float>& logits,
                        const Tokens& seen = {}) {
  const uint64_t seed = 1;
  sampling.struct_size = sizeof(sampling);
  sampling.seed = &seed;
  pterun_sampler* made;
  pterun::check(pterun_sampler_new(&sampling, &made));
  const std::shared_ptr<pterun_sampler> sampler(made, pterun_sampler_free);
  std::set<int64_t> tokens;
  for (int i = 0; i < 2000; ++i) {
    int64_t token;
    pterun::check(
        pterun_sampler_draw(made, logits.data(), logits.size(), seen.data(), seen.size(), &token));
    tokens.insert(token);
  }
  return tokens;
}

TEST_CASE("a sampler of zeros takes the first of the likeliest tokens") {
  CHECK(Drawn({}, {1, 3, -INFINITY, 3}) == std::set<int64_t>{1});
}

TEST_CASE("the penalty counts once, and lowers logits of either sign") {
  CHECK(Drawn({.repetition_penalty = 2}, {3, 2, 1}, {0}) == std::set<int64_t>{1});
  CHECK(Drawn({.repetition_penalty = 2}, {3, 1}, {0, 0}) == std::set<int64_t>{0});
  CHECK(Drawn({.repetition_penalty = 2}, {-2, -3}, {0}) == std::set<int64_t>{1});
}

TEST_CASE("a nucleus may be longer than what is sorted at first") {
  std::vector<float> logits(200);
  for (size_t i = 0; i < logits.size(); ++i) logits[i] = float(i) * 1e-6f;
  const std::set<int64_t> tokens = Drawn({.temperature = 1, .top_p = 0.4999}, logits);
  CHECK(tokens.size() == 100);
  CHECK(*tokens.begin() == 100);
}

TEST_CASE("extreme temperatures") {
  CHECK(Drawn({.temperature = 1e-300}, {1, 2, 1.5}) == std::set<int64_t>{1});
  CHECK(Drawn({.temperature = 1e38}, {1, -INFINITY, 9}) == std::set<int64_t>{0, 2});
}

TEST_CASE("what cannot be sampled is an error") {
  CHECK_THROWS_WITH(Drawn({}, {1, NAN}), "the logit of token 1 is nan");
  CHECK_THROWS_WITH(Drawn({}, {-INFINITY}), "the logits rule out every token");
  CHECK_THROWS_WITH(Drawn({}, {}), "the logits rule out every token");
  CHECK_THROWS_WITH(Drawn({.top_p = 2}, {1}), "top_p is 2, but must be from 0 to 1");
  CHECK_THROWS_WITH(Drawn({.repetition_penalty = 2}, {1}, {1}),
                    "token 1 is not among the 1 logits");
}

TEST_CASE("an answer goes on after it is stopped at any point, and after its program is gone") {
  for (int polls = 0; polls < 400; polls += 1 + polls / 4) {
    pterun_generator* made;
    pterun::check(pterun_generator_new(
        pterun::Program("tests/fixtures/generation/dynamic.pte").get(), &made));
    const std::shared_ptr<pterun_generator> generator(made, pterun_generator_free);
    Tokens prompt, answer;
    for (int token = 5; token < 24; ++token) prompt.push_back(token);
    pterun::check(pterun_generator_start(made, prompt.data(), prompt.size(), nullptr));
    int left = polls, stops = 0;
    const auto should_stop = [](void* count) { return (*static_cast<int*>(count))-- == 0; };
    while (answer.size() < 5) {
      int64_t token;
      pterun_error* error = pterun_generator_next(made, should_stop, &left, &token);
      if (!error) {
        answer.push_back(token);
        continue;
      }
      REQUIRE(pterun_error_get_code(error) == PTERUN_ERROR_CANCELLED);
      pterun_error_free(error);
      ++stops;
    }
    CHECK(stops == (left < 0));
    CHECK(answer == Tokens{27, 41, 56, 2, 4});
  }
}

}  // namespace
