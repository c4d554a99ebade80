// Included by functions.cc, inside the namespace and target of one instruction set.
//
// Takes arrays through the functions of wide_math-inl.h. The C library does the lanes that are
// outside a function's range.

// Replaces each of the first `count` lanes that is not good with exact(lane).
template <typename Exact>
HWY_INLINE Wide Mended(Wide results, hn::Mask<Doubles> is_good, int64_t count, const Exact& exact) {
  if (HWY_LIKELY(hn::AllTrue(kDoubles, is_good))) return results;
  double lanes[kWideLanes];
  Store(hn::IfThenElse(is_good, results, SplatWide(NAN)), lanes, kWideLanes);
  for (int lane = 0; lane < std::min<int64_t>(count, kWideLanes); ++lane) {
    if (lanes[lane] != lanes[lane]) lanes[lane] = exact(lane);
  }
  return LoadWide(lanes, kWideLanes);
}

template <typename Function, typename T>
HWY_NOINLINE void WideMap(T* to, const T* from, int64_t count) {
  constexpr int kVectors = 4;  // One alone is a long chain for the CPU to wait on.
  constexpr int kBlock = kVectors * kWideLanes;
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t lanes = std::min<int64_t>(count - first, kBlock);
    T spare[kBlock];
    const T* input = from + first;
    if (HWY_UNLIKELY(lanes < kBlock)) {
      for (int i = 0; i < kBlock; ++i) spare[i] = input[i < lanes ? i : 0];
      input = spare;
    }
    Wide x[kVectors];
    PTERUN_EACH x[v] = LoadWide(input + v * kWideLanes, kWideLanes);
    auto is_good = IsInRange<Function>(x[0]);
    PTERUN_EACH is_good = hn::And(is_good, IsInRange<Function>(x[v]));
    if constexpr (requires { Function::OfEach(x); }) {
      Function::OfEach(x);
    } else {
      PTERUN_EACH x[v] = Function::Of(x[v]);
    }
    if (HWY_LIKELY(lanes == kBlock && hn::AllTrue(kDoubles, is_good))) {
      PTERUN_EACH Store(x[v], to + first + v * kWideLanes, kWideLanes);
      continue;
    }
    PTERUN_EACH Store(x[v], spare + v * kWideLanes, kWideLanes);
    for (int64_t i = first; i < first + lanes; ++i) {
      const bool is_inside = from[i] >= Function::kLow && from[i] <= Function::kHigh;
      to[i] = is_inside ? spare[i - first] : T(Function::Exact(from[i]));
    }
  }
}

template <typename Function>
void WideMapOfTwo(float* to, const float* first, const float* second, int64_t count) {
  for (int64_t i = 0; i < count; i += kWideLanes) {
    const auto [results, is_good] =
        Function::Of(LoadWide(first + i, count - i), LoadWide(second + i, count - i));
    const auto exact = [&](int lane) { return Function::Exact(first[i + lane], second[i + lane]); };
    Store(Mended(results, is_good, count - i, exact), to + i, count - i);
  }
}
