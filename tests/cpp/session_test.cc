// Sessions in C and C++. The Python suites have more; these also run under TSan on their own.

#include <sys/wait.h>
#include <unistd.h>

#include <semaphore>
#include <thread>
#include <utility>

#include "doctest/doctest.h"
#include "pterun/device.h"
#include "pterun/pterun.h"

// A child starts the pool's workers again, which TSan would otherwise take for a mistake.
extern "C" const char* __tsan_default_options() { return "die_after_fork=0"; }

namespace {

using pterun::Program;
using pterun::Session;
using pterun::Tensor;

constexpr char kSessions[] = "tests/fixtures/sessions/sessions.pte";

Tensor Identity(int64_t side) {
  std::vector<float> elements(side * side);
  for (int64_t i = 0; i < side; ++i) elements[i * side + i] = 1;
  return Tensor(elements, {side, side});
}

// How many calls of "slow" have ended, with this one. -1 if more have begun.
float Count(const Session& session, int64_t side = 2) {
  const auto outputs =
      session.load_method("slow")(Identity(side), Tensor::zeros(PTERUN_INT64, {1}));
  const float begun = *outputs[0].tensor().data<float>(),
              ended = *outputs[1].tensor().data<float>();
  return begun == ended ? ended : -1;
}

template <typename Function>
pterun_error_code CodeOf(const Function& function) {
  try {
    function();
    return 0;
  } catch (const pterun::Error& error) {
    return error.code();
  }
}

// Calls "slow", and `during` before each of its operators until that returns true.
template <typename During>
pterun_error_code RunSlow(const Session& session, During during) {
  const pterun::Value x = Identity(2), zero = Tensor::zeros(PTERUN_INT64, {1});
  const pterun_value inputs[] = {x.get(), zero.get()};
  pterun_value outputs[2] = {};
  pterun_execute_options options{};
  options.struct_size = sizeof(options);
  options.context = &during;
  options.should_stop = [](void* context) { return (*static_cast<During*>(context))(); };
  const pterun_error_code code = CodeOf([&] {
    pterun::check(pterun_method_execute_with_options(session.load_method("slow").get(), inputs, 2,
                                                     outputs, 2, &options));
  });
  for (pterun_value& output : outputs) pterun_output_free(&output);
  return code;
}

TEST_CASE("threads branch from one session, and each goes its own way") {
  const Program program(kSessions);
  const Session prompt = program.session();
  Count(prompt);
  std::vector<float> counts(4);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      const Session branch = prompt.copy();
      for (int turn = 0; turn <= i; ++turn) counts[i] = Count(branch, 8 << i);
    });
  }
  threads.clear();
  CHECK(counts == std::vector<float>{2, 3, 4, 5});
  CHECK(Count(program) == 1);
}

TEST_CASE("a seed gives the same numbers in any session") {
  const Program program(kSessions);
  const auto draw = [](const Session& session) {
    return session.load_method("noise")()[0].tensor().to_vector<float>();
  };
  CHECK(draw(program.session(7)) == draw(program.copy(7)));
  CHECK(draw(program.session()) != draw(program.session()));
}

TEST_CASE("a call that is cancelled at any operator leaves its buffers untouched or refused") {
  const Program program(kSessions);
  Count(program);  // Until then it is not known which steps are only views.
  int operators = 0;
  RunSlow(program, [&] { return ++operators < 0; });
  REQUIRE(operators > 100);
  int refusals = 0;
  for (int stop = 0; stop < operators; ++stop) {
    const Session session = program.session();
    int seen = 0;
    const auto cancel_from_a_thread = [&] {
      if (seen++ == stop) std::jthread([&] { session.cancel(); });
      return false;
    };
    const pterun_error_code code = RunSlow(session, cancel_from_a_thread);
    CHECK(seen == stop + 1);
    CHECK(code == (stop + 1 < operators ? PTERUN_ERROR_CANCELLED : 0));
    if (CodeOf([&] { session.copy(); }) == PTERUN_ERROR_STATE) {
      ++refusals;
      session.reset();
    }
    CHECK(Count(session) == (code == 0 ? 2 : 1));
  }
  CHECK((refusals > 0 && refusals < operators - 1));
}

TEST_CASE("a call that overlaps another is refused, and a reset waits its turn") {
  const Program program(kSessions);
  Count(program);
  bool is_first = true;
  const auto overlap = [&] {
    if (!std::exchange(is_first, false)) return false;
    CHECK(CodeOf([&] { Count(program); }) == PTERUN_ERROR_STATE);
    CHECK(CodeOf([&] { program.copy(); }) == PTERUN_ERROR_STATE);
    CHECK(Count(program.session()) == 1);
    program.reset();
    return false;
  };
  CHECK(RunSlow(program, overlap) == 0);
  CHECK(Count(program) == 1);
}

template <typename Condition>
bool HoldsInChild(const Condition& holds) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(holds() ? 0 : 1);
  }
  int status;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST_CASE("the child of a fork in the middle of another thread's call must reset, and then works") {
  const Program program(kSessions);
  std::binary_semaphore is_halfway(0), may_go_on(0);
  int operators = 0;
  const auto pause_halfway = [&] {
    if (++operators != 50) return false;
    is_halfway.release();
    may_go_on.acquire();
    return false;
  };
  std::jthread caller([&] { RunSlow(program, pause_halfway); });
  is_halfway.acquire();
  CHECK(HoldsInChild([&] {
    const bool is_refused = CodeOf([&] { Count(program); }) == PTERUN_ERROR_STATE;
    program.reset();
    return is_refused && Count(program) == 1;
  }));
  may_go_on.release();
  caller.join();
  CHECK(Count(program) == 2);
}

// The other threads allocate memory, and the sanitizers' allocators can stay locked in a child.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
TEST_CASE("the child of a fork during other threads' calls and loads works") {
  pterun::LoadOptions options;
  options.threads = 3;
  const Program program = Program::load(kSessions, options);
  const std::jthread caller([&](std::stop_token stop) {
    while (!stop.stop_requested()) Count(program, 64);
  });
  const std::jthread loader([&](std::stop_token stop) {
    while (!stop.stop_requested()) Count(Program(kSessions).session().copy());
  });
  for (int i = 0; i < 8; ++i) {
    CHECK(HoldsInChild([&] {
      program.reset();
      return Count(program, 64) == 1 && Count(Program(kSessions)) == 1;
    }));
  }
}
#endif

TEST_CASE("each pterun_method_load has buffers of its own, and a session's loads share theirs") {
  const pterun_source source{kSessions, nullptr, 0};
  pterun_program* program;
  pterun::check(pterun_program_load(&source, nullptr, 0, &program));
  pterun_session* session;
  pterun::check(pterun_session_new(program, nullptr, &session));
  pterun_method* methods[4];
  for (const int i : {0, 1}) pterun::check(pterun_method_load(program, "slow", &methods[i]));
  for (const int i : {2, 3})
    pterun::check(pterun_session_load_method(session, "slow", &methods[i]));
  pterun_program_free(program);
  pterun_method* late;
  CHECK_THROWS_WITH(pterun::check(pterun_session_load_method(session, "noise", &late)),
                    "noise: the session's program has been freed");
  pterun_session_free(session);

  std::vector<float> counts;
  for (pterun_method* method : methods) {
    const pterun::Value x = Identity(2), zero = Tensor::zeros(PTERUN_INT64, {1});
    const pterun_value inputs[] = {x.get(), zero.get()};
    pterun_value outputs[2];
    pterun::check(pterun_method_execute(method, inputs, 2, outputs, 2));
    counts.push_back(*static_cast<float*>(outputs[0].as.tensor->data));
    for (pterun_value& output : outputs) pterun_output_free(&output);
    pterun_method_free(method);
  }
  CHECK(counts == std::vector<float>{1, 1, 1, 2});
}

TEST_CASE("a struct may come from an earlier or a later version") {
  struct {
    pterun_load_options options;
    int64_t newer;
  } given{};
  given.options.values_limit = -1;
  const auto load = [&](size_t size) {
    given.options.struct_size = size;
    const pterun_source source{kSessions, nullptr, 0};
    pterun_program* program = nullptr;
    const pterun_error_code code = CodeOf([&] {
      pterun::check(
          pterun_program_load_with_options(&source, nullptr, 0, &given.options, &program));
    });
    pterun_program_free(program);
    return code;
  };
  CHECK(load(sizeof(given.options)) == PTERUN_ERROR_INPUT);
  CHECK(load(offsetof(pterun_load_options, values_limit)) == 0);
  given.options.values_limit = 0;
  CHECK(load(0) == PTERUN_ERROR_INPUT);
  CHECK(load(sizeof(given)) == 0);
  given.newer = 1;
  CHECK(load(sizeof(given)) == PTERUN_ERROR_UNSUPPORTED);
}

TEST_CASE("a device must be whole, and keeps its name") {
  pterun_device device{};
  device.struct_size = sizeof(device);
  const auto add = [&] { pterun::check(pterun_register_device(&device)); };
  CHECK_THROWS_WITH(add(), "a device needs a name, with no colon in it");
  device.name = "half";
  device.wait = [](void*) -> pterun_error* { return nullptr; };
  CHECK_THROWS_WITH(add(), doctest::Contains("all the functions for memory and streams, or none"));
  device.wait = nullptr;
  CHECK_NOTHROW(add());
  CHECK_NOTHROW(add());
  device.user_data = &device;
  CHECK_THROWS_WITH(add(), doctest::Contains("has registered other code for it"));
}

}  // namespace
