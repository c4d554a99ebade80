// Included by kernels.cc, inside the namespace and target of one instruction set.

#if PTERUN_HAS_BFLOAT16
// The first `count` of two vectors, with a zero after an odd count.
HWY_INLINE void StoreAsBfloat16(Vector first, Vector second, Word* to, int64_t count) {
  Store(hn::BitCast(kFloats, RoundToBfloat16(first, second)), reinterpret_cast<float*>(to),
        (count + 1) / 2);
}

void ToBfloat16(Word* to, const float* from, int64_t count) {
  for (int64_t i = 0; i < count; i += 2 * kLanes) {
    const int64_t rest = count - i;
    const Vector second = rest > kLanes ? Load(from + i + kLanes, rest - kLanes) : Splat(0);
    StoreAsBfloat16(Load(from + i, rest), second, to + i / 2, rest);
  }
}

// Each lane is a word that holds that lane of `first` and then that of `second`.
HWY_INLINE Vector PairLanes(Vector first, Vector second) {
  return hn::BitCast(kFloats, RoundToBfloat16(hn::InterleaveWholeLower(kFloats, first, second),
                                              hn::InterleaveWholeUpper(kFloats, first, second)));
}

void PairAsBfloat16(Word* to, const float* first, const float* second, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Store(PairLanes(Load(first + i), Load(second + i)), reinterpret_cast<float*>(to) + i);
  }
}
#endif

void ToInt8(int8_t* to, const float* from, int64_t count, float offset, float* scale,
            float* zero_point) {
  Vector lows = Splat(0), highs = Splat(0), nans = Splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector x = Load(from + i, count - i);
    lows = hn::Min(lows, x);
    highs = hn::Max(highs, x);
    nans = hn::Or(nans, x - x);
  }
  const float low = hn::ReduceMin(kFloats, lows), high = hn::ReduceMax(kFloats, highs);
  const float ratio = 255 / (high - low), steps = ratio < INFINITY ? ratio : 1;
  const bool from_low = (INT8_MIN + low * steps) + (INT8_MAX + high * steps) > 0;
  const float zero = std::nearbyint(std::clamp<float>(
      from_low ? INT8_MIN - low * steps : INT8_MAX - high * steps, INT8_MIN, INT8_MAX));
  // With a scale of 0, zeros give exactly zero, however the sums over their zero point round.
  *scale = !hn::AllFalse(kFloats, hn::IsNaN(nans)) ? NAN : ratio < INFINITY ? 1 / steps : 0;
  *zero_point = zero + offset;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector whole = hn::Round(Load(from + i, count - i) * Splat(steps)) + Splat(zero);
    Store(Clamp(whole, Splat(INT8_MIN), Splat(INT8_MAX)) + Splat(offset), to + i, count - i);
  }
}
