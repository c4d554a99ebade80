#include "kernels/engines/chain.h"

namespace pterun {

Chain::Chain(const Argument& numbers, int input_count) {
  using enum chain::Op;
  if (numbers.is_none()) return;
  if (numbers.count() % 3 != 0 || numbers.count() > 3 * chain::kMaxSteps) {
    Fail("a chain cannot be ", numbers.count(), " numbers long");
  }
  uint32_t filled = (1u << input_count) - 1;
  // This is a large part of a call on a few hundred elements, so it is all inline.
  const pterun_list list = numbers.value().as.list;
  for (size_t at = 0; at < list.count; at += 3) {
    const int64_t op = Argument(list.items[at], at).integer();
    const int64_t slot = Argument(list.items[at + 1], at).integer();
    const pterun_value& constant = *list.items[at + 2];
    const bool is_slot = slot >= 0 && slot < chain::kSlots;
    const bool is_valid = op == int64_t(kSave)
                              ? is_slot && slot >= input_count
                              : slot == chain::kNoSlot || (is_slot && (filled >> slot & 1));
    if (op < 0 || op >= int64_t(kCount) || !is_valid || constant.kind != PTERUN_KIND_DOUBLE) {
      Fail("a chain cannot take step ", op, " on slot ", slot);
    }
    if (is_slot) filled |= 1u << slot;
    steps_[count_++] = {chain::Op(op), int32_t(slot), float(constant.as.real)};
  }
}

}  // namespace pterun
