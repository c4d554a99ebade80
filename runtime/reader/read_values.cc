#include "runtime/reader/read_values.h"

namespace pterun {
namespace {

// Where the exporter's share_mutable_buffers puts the buffers that all methods have in common.
constexpr int64_t kSharedArena = 2;
// No file has these. They give a place to tensors that have none.
constexpr int64_t kNamedArena = -1;
constexpr int64_t kConstantArena = -2;

// That option gives every method that arena as its last, with one size. A plan of the user's own
// may have anything there.
bool HasSharedArena(const Program& program) {
  std::optional<int64_t> common_size;
  for (const MethodInfo& method : program.methods()) {
    const pte::ExecutionPlan& plan = program.Plan(method.get().name);
    const auto* const sizes = plan.non_const_buffer_sizes();
    if (Count(sizes) <= 1) continue;  // It gives a constant.
    if (Count(sizes) != kSharedArena + 1) return false;
    if (common_size && common_size != sizes->Get(kSharedArena)) return false;
    common_size = sizes->Get(kSharedArena);
  }
  return program.methods().size() > 1;
}

// Whether two tensors with the same bytes have the same elements in row-major order.
bool ListElementsAlike(const DeclaredShape& a, const DeclaredShape& b) {
  return (a.IsRowMajor() && b.IsRowMajor()) || (a.sizes == b.sizes && a.order == b.order);
}

bool IsUniform(ByteSpan bytes, size_t element_size) {
  return bytes.size() <= element_size ||
         std::ranges::equal(bytes.subspan(element_size), bytes.first(bytes.size() - element_size));
}

class ValueReader {
 public:
  ValueReader(const Program& program, const pte::ExecutionPlan& plan, GraphBuilder& builder)
      : program_(program), plan_(plan), builder_(builder), graph_(builder.graph()) {}

  void ReadAll() {
    graph_.values.resize(Count(plan_.values()));
    for (ValueId id = 0; const pte::EValue* value : Items(plan_.values())) Read(id++, *value);
  }

 private:
  // The constants that have some bytes. The exporter stores equal bytes once.
  struct Source {
    ValueId first;
    bool is_compared = false;   // Whether one of them has a layout unlike the first's.
    bool is_ambiguous = false;  // Whether that gives it other elements.
  };

  void Read(ValueId id, const pte::EValue& stored) {
    Value& value = graph_.values[id];
    value.literal = LiteralOf(stored);
    switch (value.kind()) {
      case PTERUN_KIND_STRING:
        Spend(Count(stored.val_as_String()->string_val()));
        value.string = View(stored.val_as_String()->string_val());
        break;
      case PTERUN_KIND_TENSOR: ReadTensor(id, *stored.val_as_Tensor()); break;
      case PTERUN_KIND_LIST: {
        std::vector<ValueId> items = ReadItems(stored);
        graph_.values[id].items = std::move(items);
      }
    }
  }

  // Lists of ints and tensors hold indices of values. The others hold the numbers themselves.
  std::vector<ValueId> ReadItems(const pte::EValue& stored) {
    std::vector<ValueId> items;
    const auto convert = [&](const auto* list, const auto& to_id) {
      if (!list) return;
      Spend(Count(list->items()));
      for (size_t i = 0; i < Count(list->items()); ++i) {
        items.push_back(to_id(Unaligned(list->items(), i)));
      }
    };
    const auto index = [&](int64_t item) {
      Item(plan_.values(), item, "value");
      return ValueId(item);
    };
    convert(stored.val_as_IntList(), index);
    convert(stored.val_as_TensorList(), index);
    convert(stored.val_as_OptionalTensorList(),
            [&](int32_t item) { return item == -1 ? graph_.AddNone() : index(item); });
    convert(stored.val_as_DoubleList(), [&](double item) { return graph_.AddDouble(item); });
    convert(stored.val_as_BoolList(), [&](uint8_t item) {
      return graph_.Add({.literal = {PTERUN_KIND_BOOL, {.boolean = item != 0}}});
    });
    return items;
  }

  void ReadTensor(ValueId id, const pte::Tensor& stored) {
    if (stored.storage_offset() != 0) Malformed("a tensor has a storage offset");
    Value& value = graph_.values[id];
    value.role = Value::Role::kComputed;
    value.tensor = std::make_unique<TensorValue>(DType(stored.scalar_type()),
                                                 ReadShape(stored.sizes(), stored.dim_order()));
    TensorValue& tensor = *value.tensor;
    ElementSize(tensor.dtype);
    const bool is_stored = HasStoredElements(stored);
    tensor.shape->is_dynamic =
        !is_stored && stored.shape_dynamism() != pte::TensorShapeDynamism::STATIC;
    const std::shared_ptr<Storage> elements =
        is_stored ? builder_.Borrow(program_.StoredElements(stored, tensor)) : nullptr;
    const std::string_view name = View(
        stored.extra_tensor_info() ? stored.extra_tensor_info()->fully_qualified_name() : nullptr);
    Spend(name.size());

    if (const pte::AllocationDetails* place = stored.allocation_info()) {
      const uint64_t offset =
          uint64_t{place->memory_offset_high()} << 32 | place->memory_offset_low();
      builder_.SetPlace(
          id, {place->memory_id(), offset},
          {elements, place->memory_id() == kSharedArena ? SharedAs(name, offset) : ""});
    } else if (!name.empty() && !IsExternal(stored)) {
      // A buffer that the exporter left for the runtime to allocate.
      builder_.SetPlace(id, {kNamedArena, named_.try_emplace(name, named_.size()).first->second},
                        {elements, ""});
    } else if (is_stored) {
      ReadConstant(id, elements);
    }
  }

  // The exporter lists a method's constants, then its inputs, and then all else. So a constant that
  // comes later is a view, which has the bytes of its source. If that is not row-major, they are in
  // the wrong order for the view, which is left for the builder to derive.
  // Buffers have names only if the exporter was asked for them.
  std::string SharedAs(std::string_view name, uint64_t offset) const {
    return name.empty() && has_shared_arena_ ? "at byte " + std::to_string(offset)
                                             : std::string(name);
  }

  void ReadConstant(ValueId id, const std::shared_ptr<Storage>& elements) {
    TensorValue& tensor = *graph_.values[id].tensor;
    if (uintptr_t(elements->bytes().data()) % ElementSize(tensor.dtype) != 0)
      Malformed("a constant is not aligned");
    const auto [entry, is_first] = sources_.try_emplace({elements.get(), tensor.dtype}, Source{id});
    Source& source = entry->second;
    const DeclaredShape &shape = *tensor.shape, &first = *graph_.tensor(source.first)->shape;
    const bool is_view = !is_first && id > first_input_ && shape.IsRowMajor();
    if (is_view && source.is_ambiguous) {
      Throw(PTERUN_ERROR_UNSUPPORTED, "value ", id,
            " is a view of one of several constants that have the same bytes in different layouts, "
            "and the file does not say which. Export with "
            "ExecutorchBackendConfig(remove_view_copy=False)");
    }
    if (!is_view && !source.is_compared && !ListElementsAlike(shape, first)) {
      source.is_compared = true;
      source.is_ambiguous = !IsUniform(elements->bytes(), ElementSize(tensor.dtype));
    }
    const bool is_derived = is_view && !first.IsRowMajor();
    if (!is_derived) {
      graph_.values[id].role = Value::Role::kConstant;
      tensor.storage = elements;
      tensor.strides = DenseStrides(shape.sizes, shape.order);
    }
    if (is_derived || is_first) builder_.SetPlace(id, {kConstantArena, source.first});
  }

  // Many values can point at one long vector, which would make a small file take much memory.
  void Spend(size_t references) {
    if ((references_ += references) > program_.max_references()) Malformed("its values overlap");
  }

  const Program& program_;
  const pte::ExecutionPlan& plan_;
  GraphBuilder& builder_;
  Graph& graph_;
  const bool has_shared_arena_ = HasSharedArena(program_);
  // Or -1 if there is none.
  const ValueId first_input_ = Count(plan_.inputs()) > 0 ? plan_.inputs()->Get(0) : -1;
  std::map<std::pair<const Storage*, DType>, Source> sources_;
  std::map<std::string_view, uint64_t> named_;
  size_t references_ = 0;
};

}  // namespace

void ReadValues(const Program& program, const pte::ExecutionPlan& plan, GraphBuilder& builder) {
  ValueReader(program, plan, builder).ReadAll();
}

}  // namespace pterun
