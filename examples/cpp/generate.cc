// generate MODEL.pte TOKEN...
//
// Continues the tokens with the likeliest ones, and prints each as it comes. A real program puts
// its tokenizer before and after this.

#include <pterun/llm.h>
#include <pterun/pterun.h>

#include <iostream>

namespace {

void Generate(const pterun::Program& program, const std::vector<int64_t>& prompt) {
  pterun_generator* generator;
  pterun::check(pterun_generator_new(program.get(), &generator));
  const std::shared_ptr<pterun_generator> owner(generator, pterun_generator_free);

  pterun_sampling sampling{};
  sampling.struct_size = sizeof(sampling);
  sampling.temperature = 0;  // Try 0.8, with a top_p of 0.9.
  pterun_generate_options options{};
  options.struct_size = sizeof(options);
  options.sampling = &sampling;
  options.max_tokens = 64;
  pterun::check(pterun_generator_start(generator, prompt.data(), prompt.size(), &options));

  while (true) {
    int64_t token;
    pterun::check(pterun_generator_next(generator, nullptr, nullptr, &token));
    if (token < 0) break;
    std::cout << token << " " << std::flush;
  }
  std::cout << "\n";
  const pterun_progress& progress = *pterun_generator_progress(generator);
  if (progress.drawn_tokens > 1) {
    std::cerr << double(progress.drawn_tokens - 1) / progress.answer_seconds << " tokens/s\n";
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: generate MODEL.pte TOKEN...\n";
    return 2;
  }
  try {
    std::vector<int64_t> prompt;
    for (int i = 2; i < argc; ++i) prompt.push_back(std::stoll(argv[i]));
    Generate(pterun::Program(argv[1]), prompt);
  } catch (const std::exception& error) {
    std::cerr << "generate: " << error.what() << "\n";
    return 1;
  }
}
