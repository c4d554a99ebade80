// Included by kernels.cc, inside the namespace and target of one instruction set.
//
// Tiles that read several steps of each row of A at once. Beyond what gemm-inl.h asks, they have:
//   kStepsAtOnce<vectors, rows>
//   Steps(sums, a, k, b, b_step)   adds the products for that many rows of B
//   Arrange(sums)                  puts the finished sums in their usual places

template <Operands kOperands, int kLane, typename Sum>
HWY_INLINE void AddByLane(Sum& sums, Integers inputs, Integers weights) {
  if constexpr (kOperands == Operands::kFloat32) {
    asm("fmla %0.4s, %1.4s, %2.s[%c3]"
        : "+w"(sums.raw)
        : "w"(weights.raw), "w"(inputs.raw), "i"(kLane));
  } else if constexpr (kOperands == Operands::kBfloat16) {
    asm(".arch armv8.2-a+bf16\n bfdot %0.4s, %1.8h, %2.2h[%c3]"
        : "+w"(sums.raw)
        : "w"(weights.raw), "w"(inputs.raw), "i"(kLane));
  } else {
    asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.4b[%c3]"
        : "+w"(sums.raw)
        : "w"(weights.raw), "w"(inputs.raw), "i"(kLane));
  }
}

// A product can take one factor from any lane, so one load of a row serves four steps. The sums
// are those of `Kind`, bit for bit.
template <typename Kind>
struct ByLane : Kind {
  template <int kVectors, int kRows>
  static constexpr int kStepsAtOnce =
      kRows > 1 && (kVectors + 1) * kRows + 2 <= kRegisters ? kLanes : 1;

  template <int kLane = 0, int kVectors, int kRows>
  static HWY_INLINE void AddLanes(typename Kind::Sum (&sums)[kVectors][kRows],
                                  const Integers (&inputs)[kRows], const Word* b, int64_t b_step) {
    PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const Integers weights = LoadWords(b + v * kLanes);
      PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) {
        AddByLane<Kind::kOperands, kLane>(sums[v][row], inputs[row], weights);
      }
      KeepOrder();
    }
    if constexpr (kLane + 1 < kLanes) AddLanes<kLane + 1>(sums, inputs, b + b_step, b_step);
  }

  template <int kVectors, int kRows>
  static HWY_INLINE void Steps(typename Kind::Sum (&sums)[kVectors][kRows], const Word* const* a,
                               int64_t k, const Word* b, int64_t b_step) {
    Integers inputs[kRows];
    PTERUN_UNROLLED for (int row = 0; row < kRows; ++row) inputs[row] = LoadWords(a[row] + k);
    AddLanes(sums, inputs, b, b_step);
  }

  static HWY_INLINE void Arrange(auto&) {}
};

// i8mm multiplies two rows by two columns, two steps deep. So until they are arranged, a pair of
// rows has its first two columns in one vector of sums, and the other two in the next. A row
// without a partner takes dot products.
struct PairedInt8Tile : Int8Tile<NativeInt8, 8> {
  template <int kVectors, int kRows>
  static constexpr int kStepsAtOnce = kRows > 1 ? 2 : 1;

  // With one step, the second is zero.
  template <int kSteps = 2, int kVectors, int kRows>
  static HWY_INLINE void Steps(Sum (&sums)[kVectors][kRows], const Word* const* a, int64_t k,
                               const Word* b, int64_t b_step) {
    const auto read = [&](int row) PTERUN_INLINE_LAMBDA {
      if (kSteps == 1) return vset_lane_s32(int32_t(a[row][k]), vdup_n_s32(0), 0);
      return vreinterpret_s32_u8(vld1_u8(reinterpret_cast<const uint8_t*>(a[row] + k)));
    };
    Integers inputs[(kRows + 1) / 2];
    PTERUN_UNROLLED for (int row = 0; row < kRows; row += 2) {
      inputs[row / 2].raw =
          vcombine_s32(read(row), row + 1 < kRows ? read(row + 1) : vdup_n_s32(0));
    }
    PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const Integers first = LoadWords(b + v * kLanes);
      const Integers second = kSteps == 2 ? LoadWords(b + b_step + v * kLanes) : first;
      PTERUN_UNROLLED for (int half = 0; half < 2; ++half) {
        const Integers columns = half == 0 ? hn::InterleaveLower(kIntegers, first, second)
                                           : hn::InterleaveUpper(kIntegers, first, second);
        PTERUN_UNROLLED for (int pair = 0; pair < kRows / 2; ++pair) {
          asm(".arch armv8.2-a+i8mm\n smmla %0.4s, %1.16b, %2.16b"
              : "+w"(sums[v][2 * pair + half].raw)
              : "w"(inputs[pair].raw), "w"(columns.raw));
        }
      }
      if constexpr (kRows % 2 == 1) {
        AddByLane<kOperands, 0>(sums[v][kRows - 1], inputs[kRows / 2], first);
        if (kSteps == 2) AddByLane<kOperands, 1>(sums[v][kRows - 1], inputs[kRows / 2], second);
      }
      KeepOrder();
    }
  }

  template <int kVectors, int kRows>
  static HWY_INLINE void Step(Sum (&sums)[kVectors][kRows], const Word* const* a, int64_t k,
                              const Word* b) {
    if constexpr (kRows == 1) return Int8Tile::Step(sums, a, k, b);
    Steps<1>(sums, a, k, b, 0);
  }

  template <int kVectors, int kRows>
  static HWY_INLINE void Arrange(Sum (&sums)[kVectors][kRows]) {
    PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v) {
      PTERUN_UNROLLED for (int row = 0; row + 1 < kRows; row += 2) {
        const Integers left = sums[v][row], right = sums[v][row + 1];
        sums[v][row] = hn::ConcatLowerLower(kIntegers, right, left);
        sums[v][row + 1] = hn::ConcatUpperUpper(kIntegers, right, left);
      }
    }
  }
};
