// Gives libFuzzer the coverage that GCC can report: a call at each block, in place of counters.

#include <cstdint>

[[gnu::section("__libfuzzer_extra_counters")]] static uint8_t counters[1 << 17];

#define UNTRACED extern "C" [[gnu::no_sanitize_coverage, gnu::no_sanitize("address", "undefined")]]

UNTRACED void CountFeature(uint64_t feature) {
  uint8_t& counter = counters[feature % sizeof(counters)];
  counter += counter < 255;
}

// libFuzzer defines the unwrapped name, only to refuse it.
UNTRACED void __wrap___sanitizer_cov_trace_pc() {
  const uintptr_t block = uintptr_t(__builtin_return_address(0)) - uintptr_t(&CountFeature);
  CountFeature(block * 0x9e3779b97f4a7c15 >> 40);
}
