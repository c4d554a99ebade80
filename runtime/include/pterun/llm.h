/* Generates tokens with a language model. Defined by libpterun. The caller brings the tokenizer.
 *
 * Structs that start with `struct_size` follow the rule in pterun/session.h.
 */
#ifndef PTERUN_LLM_H_
#define PTERUN_LLM_H_

#include "pterun/c_api.h"

/* ---- Sampling ---- */

/* The steps apply in this order. One whose field is 0 does nothing, except that a temperature of 0
 * takes the likeliest token. */
typedef struct pterun_sampling {
  size_t struct_size;
  /* Divides the positive logit, and multiplies the negative one, of each token seen so far. */
  double repetition_penalty;
  double temperature;
  int64_t top_k; /* Keeps so many of the likeliest tokens. */
  double top_p;  /* Keeps the fewest of those whose probabilities add up to this. */
  double min_p;  /* Keeps those that are at least this many times as likely as the likeliest. */
  const uint64_t* seed; /* If NULL, the system picks one. */
} pterun_sampling;

typedef struct pterun_sampler pterun_sampler;

PTERUN_API pterun_error* pterun_sampler_new(const pterun_sampling* sampling,
                                            pterun_sampler** sampler);
PTERUN_API void pterun_sampler_free(pterun_sampler* sampler);
/* Draws a token from `count` logits, of which -inf rules one out. `seen` is for the penalty. One
 * thread at a time may use a sampler. */
PTERUN_API pterun_error* pterun_sampler_draw(pterun_sampler* sampler, const float* logits,
                                             size_t count, const int64_t* seen, size_t seen_count,
                                             int64_t* token);

/* ---- Generating ---- */

/* One conversation with a model. It has a session of its own, and does not need the program once
 * it is made. Calls on it that overlap are PTERUN_ERROR_STATE. */
typedef struct pterun_generator pterun_generator;

/* Works out from the file how its methods are called. PTERUN_ERROR_INPUT if it is no language
 * model. */
PTERUN_API pterun_error* pterun_generator_new(const pterun_program* program,
                                              pterun_generator** generator);
PTERUN_API void pterun_generator_free(pterun_generator* generator);

typedef struct pterun_llm_info {
  int64_t vocabulary_size;
  int64_t context_length; /* The most tokens that it can attend to. */
  int64_t start_token;    /* -1 if the file names none. */
  const int64_t* end_tokens;
  size_t end_token_count;
} pterun_llm_info;

/* Valid until the generator is freed. */
PTERUN_API const pterun_llm_info* pterun_generator_info(const pterun_generator* generator);

typedef struct pterun_generate_options {
  size_t struct_size;
  const pterun_sampling* sampling; /* NULL takes the likeliest tokens. */
  int64_t max_tokens;              /* 0 for as many as the context has room for. */
  const int64_t* end_tokens;       /* Besides the file's. */
  size_t end_token_count;
} pterun_generate_options;

/* Begins an answer, and computes nothing yet. The prompt is the whole conversation so far. Its
 * start is not computed again, as far as it equals the last prompt and its answer.
 * PTERUN_ERROR_LIMIT if it is longer than the context. After an error the earlier answer goes on.
 */
PTERUN_API pterun_error* pterun_generator_start(pterun_generator* generator, const int64_t* prompt,
                                                size_t count,
                                                const pterun_generate_options* options);

/* Gives the answer's next token, or -1 once it has ended. An end token is not given. `should_stop`
 * may be NULL. If it returns true the result is PTERUN_ERROR_CANCELLED. After any error the call
 * may be made again. */
PTERUN_API pterun_error* pterun_generator_next(pterun_generator* generator,
                                               bool (*should_stop)(void* context), void* context,
                                               int64_t* token);

typedef int32_t pterun_ending;
enum {
  PTERUN_ENDING_NONE = 0, /* The answer goes on. */
  PTERUN_ENDING_END_TOKEN = 1,
  PTERUN_ENDING_MAX_TOKENS = 2,
  PTERUN_ENDING_FULL_CONTEXT = 3
};

/* Of the present answer. */
typedef struct pterun_progress {
  pterun_ending ending;
  int64_t reused_tokens; /* Of the prompt. */
  int64_t prompt_tokens; /* The rest of it. */
  int64_t drawn_tokens;  /* An end token counts. */
  double prompt_seconds; /* Until the first was drawn. */
  double answer_seconds; /* For the others. */
} pterun_progress;

/* Valid until the generator is freed. It changes with each call. */
PTERUN_API const pterun_progress* pterun_generator_progress(const pterun_generator* generator);

#endif /* PTERUN_LLM_H_ */
