// Makes a CPU with AVX-512 seem to have AMX. Each of those instructions raises SIGILL there, and is
// then decoded and carried out as Intel's manual describes it. It knows only those that the kernels
// use, and aborts where the hardware would fault. On a CPU that has AMX it does nothing.

#include <signal.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

struct Shapes {
  uint8_t palette, start_row, reserved[14];
  uint16_t row_bytes[16];
  uint8_t rows[16];
};

thread_local Shapes shapes;
thread_local uint32_t registers[8][16][16];

void Require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "AMX emulator: expected %s\n", what);
  std::abort();
}

struct Instruction {
  Instruction(const greg_t* state) : next(reinterpret_cast<const uint8_t*>(state[REG_RIP])) {
    const uint8_t* const bytes = next;
    Require(bytes[0] == 0xc4 && bytes[1] % 32 == 2 && (bytes[2] & 0x84) == 0, "VEX.128.0F38.W0");
    code = bytes[3] << 8 | bytes[2] % 4;
    mode = bytes[4] >> 6;
    first = (bytes[4] >> 3) % 8;
    second = bytes[4] % 8;
    third = (~bytes[2] >> 3) & 15;
    next += 5;
    if (mode != 3) ReadAddress(state, ~bytes[1] >> 5);
  }

  const uint8_t* next;
  int code;  // The opcode, and then a byte for the prefix: none, 66, F3 or F2.
  int mode, first, second, third;
  char* address = nullptr;
  int64_t stride = 0;

 private:
  void ReadAddress(const greg_t* state, int high_bits) {
    constexpr int kByNumber[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                 REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                 REG_R12, REG_R13, REG_R14, REG_R15};
    int base = second;
    if (second == 4) {
      const int sib = *next++, index = (sib >> 3) % 8 + (high_bits & 2) * 4;
      if (index != 4) stride = state[kByNumber[index]] << (sib >> 6);
      base = sib % 8;
    }
    const bool has_base = mode != 0 || base != 5;
    int32_t displacement = mode == 1 ? int8_t(*next++) : 0;
    if (mode == 2 || !has_base) {
      std::memcpy(&displacement, next, 4);
      next += 4;
    }
    const int64_t otherwise = second == 5 ? reinterpret_cast<int64_t>(next) : 0;
    const int64_t start = has_base ? state[kByNumber[base + (high_bits & 1) * 8]] : otherwise;
    address = reinterpret_cast<char*>(start + displacement);
  }
};

int RowsOf(int number) {
  Require(shapes.palette == 1 && number < 8 && shapes.rows[number] > 0, "a configured register");
  return shapes.rows[number];
}

float Flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0f, x) : x; }

uint32_t AddBytes(uint32_t sum, const uint32_t* row, const uint32_t* column, int depth) {
  for (int k = 0; k < depth; ++k) {
    for (int shift = 0; shift < 32; shift += 8) {
      sum += uint8_t(row[k] >> shift) * int8_t(column[16 * k] >> shift);
    }
  }
  return sum;
}

uint32_t AddBfloat16(uint32_t sum, const uint32_t* row, const uint32_t* column, int depth) {
  float halves[2] = {};
  for (int half = 0; half < 2; ++half) {
    const auto widen = [&](uint32_t x) {
      return Flushed(std::bit_cast<float>(x >> 16 * half << 16));
    };
    for (int k = 0; k < depth; ++k) {
      halves[half] = Flushed(std::fma(widen(row[k]), widen(column[16 * k]), halves[half]));
    }
  }
  const float so_far = Flushed(std::bit_cast<float>(sum));
  return std::bit_cast<uint32_t>(Flushed(so_far + Flushed(halves[0] + halves[1])));
}

void Multiply(const Instruction& op, decltype(AddBytes) add) {
  const int c = op.first, a = op.second, b = op.third;
  Require(op.mode == 3 && a != b && a != c && b != c, "three registers");
  Require(RowsOf(c) == RowsOf(a) && 4 * RowsOf(b) == shapes.row_bytes[a] &&
              shapes.row_bytes[b] == shapes.row_bytes[c],
          "shapes that fit");
  for (int row = 0; row < RowsOf(c); ++row) {
    for (int i = 0; i < shapes.row_bytes[c] / 4; ++i) {
      uint32_t& sum = registers[c][row][i];
      sum = add(sum, registers[a][row], &registers[b][0][i], RowsOf(b));
    }
  }
}

void Execute(const Instruction& op) {
  auto& own = registers[op.first];
  switch (op.code) {
    case 0x4900:  // ldtilecfg, or tilerelease
      shapes = {};
      if (op.mode != 3) std::memcpy(&shapes, op.address + op.stride, sizeof(shapes));
      std::memset(registers, 0, sizeof(registers));
      return;
    case 0x4903:  // tilezero
      std::memset(own, 0, RowsOf(op.first) * sizeof(own[0]));
      return;
    case 0x4b03:  // tileloadd
      for (int row = 0; row < RowsOf(op.first); ++row) {
        std::memcpy(own[row], op.address + row * op.stride, shapes.row_bytes[op.first]);
      }
      return;
    case 0x4b02:  // tilestored
      for (int row = 0; row < RowsOf(op.first); ++row) {
        std::memcpy(op.address + row * op.stride, own[row], shapes.row_bytes[op.first]);
      }
      return;
    case 0x5e01: return Multiply(op, AddBytes);     // tdpbusd
    case 0x5c02: return Multiply(op, AddBfloat16);  // tdpbf16ps
    default: Require(false, "an instruction that it knows");
  }
}

void OnIllegalInstruction(int, siginfo_t*, void* context) {
  greg_t* const state = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const Instruction op(state);
  Execute(op);
  state[REG_RIP] = reinterpret_cast<greg_t>(op.next);
}

}  // namespace

// The linker's --wrap puts this in front of pterun::simd::RequestAmx().
bool RequestRealAmx() asm("__real__ZN6pterun4simd10RequestAmxEv");
bool RequestAmx() asm("__wrap__ZN6pterun4simd10RequestAmxEv");

bool RequestAmx() {
  struct sigaction action = {};
  action.sa_sigaction = OnIllegalInstruction;
  action.sa_flags = SA_SIGINFO;
  return RequestRealAmx() || sigaction(SIGILL, &action, nullptr) == 0;
}
