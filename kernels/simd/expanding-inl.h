// Included by kernels.cc, inside the namespace and target of one instruction set.

template <int kBits>
void IntegersToFloat32(float* to, const PanelPart& shared) {
  constexpr int kPerWord = 32 / kBits;
  const PanelPart part = shared;
  int64_t block = part.first_step / part.block_steps;
  for (int64_t step = part.first_step; step < part.first_step + part.steps; ++step) {
    block += step == (block + 1) * part.block_steps;
    for (int64_t i = 0; i < part.width; i += kLanes) {
      const Vector scales =
          LoadScales(part.scales, part.scales_are_bfloat16, block * part.panel_width + i);
      Integers words = LoadWords(part.words + step * part.panel_width + i);
      PTERUN_UNROLLED for (int place = kPerWord - 1; place >= 0; --place) {
        Store(AsFloats(hn::ShiftRight<32 - kBits>(words)) * scales,
              to + NumberAtPlace<kBits>(place) * part.width + i);
        words = hn::ShiftLeft<kBits>(words);
      }
    }
    to += kPerWord * part.width;
  }
}

template <typename Half>
void HalvesToFloat32(float* to, const PanelPart& shared) {
  const PanelPart part = shared;
  for (int64_t step = part.first_step; step < part.first_step + part.steps; ++step) {
    for (int half = 0; half < 2; ++half) {
      for (int64_t i = 0; i < part.width; i += kLanes, to += kLanes) {
        Store(LoadHalves<Half>(part.words + step * part.panel_width + i, half), to);
      }
    }
  }
}

void PartToFloat32(float* to, const PanelPart& part) {
  if (part.operands == Operands::kFloat32ByInt8) return IntegersToFloat32<8>(to, part);
  if (part.operands == Operands::kFloat32ByInt4) return IntegersToFloat32<4>(to, part);
  if (part.operands == Operands::kFloat32ByFloat16) {
    return HalvesToFloat32<hwy::float16_t>(to, part);
  }
  HalvesToFloat32<hwy::bfloat16_t>(to, part);
}

void FinishSums(const SumsToFinish& shared) {
  const SumsToFinish job = shared;
  const Vector min = Splat(job.min), max = Splat(job.max);
  for (int64_t row = 0; row < job.rows; ++row) {
    for (int64_t i = 0; i < job.columns; i += kLanes) {
      const int64_t count = job.columns - i;
      Vector sum = Load(job.sums + row * kMaxPanelWidth + i);
      if (job.row_scales) {
        sum = hn::NegMulAdd(Splat(job.row_zero_points[row]), Load(job.totals + i), sum);
        sum *= Splat(job.row_scales[row]);
      }
      if (job.factors) sum *= Load(job.factors + i, count);
      if (job.bias) sum += Load(job.bias + i, count);
      if (job.residual) sum += Load(job.residual + row * job.residual_stride + i, count);
      Store(Clamp(sum, min, max), job.c + row * job.c_stride + i, count);
    }
  }
}

template <typename Dot>
constexpr ExpandingKernels kExpanding = {
    .to_float32 = PartToFloat32, .finish = FinishSums, .int4 = ListInt4Kernels<Dot>()};
