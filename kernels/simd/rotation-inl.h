// Included by kernels.cc, inside the namespace and target of one instruction set.

void RotatePairs(float* to, const float* from, const float* cosines, const float* sines,
                 int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t rest = count - i, later = 2 * rest - kLanes;
    const Vector low = Load(from + 2 * i, 2 * rest);
    const Vector high = later > 0 ? Load(from + 2 * i + kLanes, later) : Splat(0);
    const Vector x = hn::ConcatEven(kFloats, high, low), y = hn::ConcatOdd(kFloats, high, low);
    const Vector cosine = Load(cosines + i, rest), sine = Load(sines + i, rest);
    const Vector first = x * cosine - y * sine, second = x * sine + y * cosine;
    Store(hn::InterleaveWholeLower(kFloats, first, second), to + 2 * i, 2 * rest);
    if (later > 0)
      Store(hn::InterleaveWholeUpper(kFloats, first, second), to + 2 * i + kLanes, later);
  }
}

void RotateHalves(float* to, const float* from, const float* cosines, const float* sines,
                  int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t rest = count - i, j = count + i;
    const Vector x = Load(from + i, rest), y = Load(from + j, rest);
    Store(x * Load(cosines + i, rest) - y * Load(sines + i, rest), to + i, rest);
    Store(y * Load(cosines + j, rest) + x * Load(sines + j, rest), to + j, rest);
  }
}
