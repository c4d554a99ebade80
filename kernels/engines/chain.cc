#include "kernels/engines/chain.h"

namespace pterun {

Chain::Chain(const Argument& numbers, int input_count) {
  using enum chain::Op;
  if (numbers.is_none()) return;
  if (numbers.count() % 3 != 0 || numbers.count() > 3 * chain::kMaxSteps) {
    Fail("a chain cannot be ", numbers.count(), " numbers long");
  }
  uint32_t filled = (1u << input_count) - 1;
  for (size_t at = 0; at < numbers.count(); at += 3) {
    const int64_t op = numbers[at].integer(), slot = numbers[at + 1].integer();
    const bool is_slot = slot >= 0 && slot < chain::kSlots;
    const bool is_valid = op == int64_t(kSave)
                              ? is_slot && slot >= input_count
                              : slot == chain::kNoSlot || (is_slot && (filled >> slot & 1));
    if (op < 0 || op >= int64_t(kCount) || !is_valid) {
      Fail("a chain cannot take step ", op, " on slot ", slot);
    }
    if (is_slot) filled |= 1u << slot;
    steps_[count_++] = {chain::Op(op), int32_t(slot), float(numbers[at + 2].number())};
  }
}

}  // namespace pterun
