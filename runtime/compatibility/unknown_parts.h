// Finds what a newer schema put into a flatbuffer. The verifier and the generated readers pass over
// such things in silence, though a new field can change what the old ones mean.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "flatbuffers/flatbuffers.h"
#include "runtime/compatibility/age.h"

namespace pterun {

// Walks a verified flatbuffer, and so visits no more tables than the verifier did.
class UnknownParts {
 public:
  using Type = const flatbuffers::TypeTable*;

  // The `open` tables may have unknown fields.
  explicit UnknownParts(std::span<const Type> open) : open_(open) {}

  template <typename Root>
  void Refuse(std::string_view owner, const Root& root) const {
    const auto& table = reinterpret_cast<const flatbuffers::Table&>(root);
    if (const Finding found = InTable(table, Root::MiniReflectTypeTable())) {
      TooNew(owner, " has ", found->what, " at root", found->path);
    }
  }

 private:
  struct Unknown {
    std::string what;
    std::string path{};  // Such as ".values[3].val".
  };
  using Finding = std::optional<Unknown>;

  static flatbuffers::voffset_t Slot(size_t field) {
    return flatbuffers::FieldIndexToOffset(flatbuffers::voffset_t(field));
  }

  bool IsOpen(Type type) const { return std::ranges::count(open_, type) > 0; }

  Finding InTable(const flatbuffers::Table& table, Type type) const {
    // A writer leaves out a field that has its default, so a file that does not use one passes.
    const size_t vtable_size = flatbuffers::ReadScalar<flatbuffers::voffset_t>(table.GetVTable());
    const size_t end = type->num_elems + (IsOpen(type) ? 0 : kMaxNewFields);
    for (size_t field = type->num_elems; field < end && Slot(field) < vtable_size; ++field) {
      if (table.CheckField(Slot(field)))
        return Unknown{Text("an unknown field, number ", field, ",")};
    }
    for (size_t field = 0; field < type->num_elems; ++field) {
      if (Finding found = InField(table, type, field)) {
        found->path.insert(0, Text(".", type->names[field]));
        return found;
      }
    }
    return {};
  }

  Finding InField(const flatbuffers::Table& table, Type owner, size_t field) const {
    const flatbuffers::TypeCode code = owner->type_codes[field];
    if (code.sequence_ref < 0 || code.base_type == flatbuffers::ET_UTYPE) return {};
    Type type = owner->type_refs[code.sequence_ref]();
    if (type->st == flatbuffers::ST_ENUM) return InEnum(table, type, code, field);
    if (type->st == flatbuffers::ST_UNION) {
      // The field before a union says which member it holds.
      const size_t kind = table.GetField<uint8_t>(Slot(field - 1), 0);
      if (kind >= type->num_elems) return Unknown{Text("an unknown kind, ", kind, ",")};
      if (kind == 0) return {};
      type = type->type_refs[type->type_codes[kind].sequence_ref]();
    }
    if (type->st != flatbuffers::ST_TABLE || !table.CheckField(Slot(field))) return {};
    if (!code.is_repeating) {
      return InTable(*table.GetPointer<const flatbuffers::Table*>(Slot(field)), type);
    }
    using Tables = flatbuffers::Vector<flatbuffers::Offset<flatbuffers::Table>>;
    const Tables& items = *table.GetPointer<const Tables*>(Slot(field));
    for (flatbuffers::uoffset_t index = 0; index < items.size(); ++index) {
      if (Finding found = InTable(*items.Get(index), type)) {
        found->path.insert(0, Text("[", index, "]"));
        return found;
      }
    }
    return {};
  }

  // ExecuTorch's enums are bytes or shorts. A gap in one is no sign of age: the exporter writes
  // complex64, which ScalarType skips.
  static Finding InEnum(const flatbuffers::Table& table, Type type, flatbuffers::TypeCode code,
                        size_t field) {
    if (code.is_repeating) return {};
    const int64_t value = code.base_type == flatbuffers::ET_SHORT
                              ? table.GetField<int16_t>(Slot(field), 0)
                              : table.GetField<int8_t>(Slot(field), 0);
    const int64_t last = int64_t(type->num_elems) - 1;
    if (value >= 0 && value <= (type->values ? type->values[last] : last)) return {};
    return Unknown{Text("an unknown value, ", value, ",")};
  }

  // Many tables can share one long, empty vtable, which would make a small file take much time.
  static constexpr size_t kMaxNewFields = 64;

  std::span<const Type> open_;
};

}  // namespace pterun
