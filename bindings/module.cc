// pterun._native: the C API, for the Python package. It is the only file compiled per Python.

#include "bindings/inputs.h"
#include "bindings/outputs.h"
#include "pterun/backend_xnnpack.h"
#include "pterun/kernels.h"
#include "pterun/threadpool.h"

namespace pterun::python {
namespace {

// A path as the system encodes it, and the contents if the path is None. Both are bytes.
pterun_source ToSource(const py::tuple& source) {
  if (!source[0].is_none()) return {PyBytes_AsString(py::bytes(source[0]).ptr()), nullptr, 0};
  const std::string_view contents = py::bytes(source[1]);
  return {nullptr, contents.data(), contents.size()};
}

py::tuple ToTuple(const int64_t* sizes, size_t rank) {
  py::tuple result(rank);
  for (size_t axis = 0; axis < rank; ++axis) result[axis] = sizes[axis];
  return result;
}

py::tuple Describe(const pterun_value_info& info, const char* name) {
  return py::make_tuple(info.kind, info.dtype, DTypeName(info.dtype), pterun_dtype_size(info.dtype),
                        ToTuple(info.sizes, info.rank), info.is_dynamic, info.is_memory_planned,
                        ToLiteral(info.example), ToStr(name));
}

py::list Describe(const pterun_value_info* infos, size_t count, const char* const* names) {
  py::list result;
  for (size_t i = 0; i < count; ++i) result.append(Describe(infos[i], names ? names[i] : ""));
  return result;
}

// Tuples, lists and dicts, with the index of an input or an output at each leaf.
py::object Describe(const pterun_tree* tree) {
  if (!tree) return py::none();
  if (tree->kind == PTERUN_TREE_LEAF) return py::int_(tree->index);
  const std::span children(tree->children, tree->child_count);
  if (tree->kind == PTERUN_TREE_DICT) {
    py::dict entries;
    for (const pterun_tree& child : children) entries[ToLiteral(child.key)] = Describe(&child);
    return entries;
  }
  py::list items;
  for (const pterun_tree& child : children) items.append(Describe(&child));
  if (tree->kind == PTERUN_TREE_LIST) return items;
  return py::tuple(items);
}

// What a message about each input or output starts with.
std::vector<py::str> Labels(const char* method, const char* noun, const char* const* names,
                            size_t count) {
  std::vector<py::str> labels;
  for (size_t i = 0; i < count; ++i) {
    labels.push_back(ToStr(Text(method, ": ", Label(noun, i, names[i]))));
  }
  return labels;
}

py::dict Describe(const pterun_use* uses, size_t count) {
  py::dict result;
  for (const pterun_use& use : std::span(uses, count)) result[ToStr(use.name)] = use.calls;
  return result;
}

class Program {
 public:
  Program(const py::tuple& pte, const py::tuple& data) : sources_(py::make_tuple(pte, data)) {
    const pterun_source pte_source = ToSource(pte);
    std::vector<pterun_source> data_sources;
    for (const py::handle source : data) data_sources.push_back(ToSource(source.cast<py::tuple>()));
    CallReleased(pterun_program_load, &pte_source, data_sources.data(), data_sources.size(),
                 &program_);
  }
  Program(const Program&) = delete;
  ~Program() { pterun_program_free(program_); }

  const pterun_program* get() const { return program_; }

  py::list Methods() const {
    py::list methods;
    for (size_t i = 0; const pterun_method_info* info = pterun_program_method_info(program_, i);
         ++i) {
      const pterun_signature& signature = *pterun_program_method_signature(program_, i);
      methods.append(py::make_tuple(
          ToStr(info->name), Describe(info->inputs, info->input_count, signature.input_names),
          Describe(info->outputs, info->output_count, signature.output_names),
          Describe(info->attributes, info->attribute_count, nullptr),
          Describe(info->operators, info->operator_count),
          Describe(info->backends, info->backend_count),
          py::make_tuple(Describe(signature.args), Describe(signature.kwargs),
                         Describe(signature.result), signature.needs_names)));
    }
    return methods;
  }

 private:
  py::object sources_;  // The program reads from these bytes.
  pterun_program* program_ = nullptr;
};

class Method {
 public:
  Method(const Program& program, size_t index, pterun_precision precision) {
    const pterun_method_info* info = pterun_program_method_info(program.get(), index);
    if (!info) throw py::index_error();
    const pterun_signature& signature = *pterun_program_method_signature(program.get(), index);
    input_labels_ = Labels(info->name, "input", signature.input_names, info->input_count);
    output_labels_ = Labels(info->name, "output", signature.output_names, info->output_count);
    declared_.assign(info->inputs, info->inputs + info->input_count);
    output_count_ = info->output_count;
    CallReleased(pterun_method_load_at_precision, program.get(), info->name, precision, &method_);
  }
  Method(const Method&) = delete;
  ~Method() { pterun_method_free(method_); }

  py::list Execute(const py::tuple& objects) const { return Run(objects, nullptr, nullptr); }

  py::list Profile(const py::tuple& objects) const {
    using Events = std::vector<std::pair<pterun_event, Dims>>;
    const auto observe = [](void* events, const pterun_event* event) {
      pterun_error_free(Guard([&] {
        static_cast<Events*>(events)->emplace_back(
            *event, event->output ? Sizes(*event->output) : DimSpan());
      }));
    };
    Events events;
    Run(objects, observe, &events);
    py::list result;
    for (const auto& [event, shape] : events) {
      result.append(py::make_tuple(ToStr(event.name), event.instruction, event.start,
                                   event.duration, ToTuple(shape.data(), shape.size())));
    }
    return result;
  }

  py::list Buffers() const {
    py::list buffers;
    while (const pterun_buffer_info* info = pterun_method_buffer_info(method_, buffers.size())) {
      buffers.append(py::make_tuple(Describe(*info->value, info->name), info->has_first_contents));
    }
    return buffers;
  }

  void Reset() const {
    CallReleased([&]() -> pterun_error* { return pterun_method_reset(method_), nullptr; });
  }

 private:
  py::list Run(const py::tuple& objects, void (*observe)(void*, const pterun_event*),
               void* context) const {
    std::vector<Input> inputs;
    inputs.reserve(objects.size());  // The values point into it.
    std::vector<pterun_value> values(objects.size());
    // A wrong count is the runtime's to report, ahead of anything about the values.
    for (size_t i = 0; i < values.size() && values.size() == declared_.size(); ++i) {
      values[i] = inputs.emplace_back(objects[i], declared_[i], input_labels_[i]).value();
    }
    Outputs outputs(output_count_);
    CallReleased(pterun_method_profile, method_, values.data(), values.size(), outputs.data(),
                 output_count_, observe, context);
    const bool as_torch = std::ranges::any_of(inputs, &Input::is_torch);
    py::list results;
    for (size_t i = 0; i < output_count_; ++i) {
      results.append(outputs.Take(i, as_torch, output_labels_[i]));
    }
    return results;
  }

  std::vector<py::str> input_labels_, output_labels_;
  std::vector<pterun_value_info> declared_;
  size_t output_count_;
  pterun_method* method_ = nullptr;
};

template <const char* (*kNameAt)(size_t)>
py::list Names() {
  py::list names;
  for (size_t i = 0; const char* name = kNameAt(i); ++i) names.append(ToStr(name));
  return names;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  py::class_<Program>(module, "Program", py::module_local())
      .def(py::init<const py::tuple&, const py::tuple&>())
      .def("methods", &Program::Methods)
      .def("weight_bytes",
           [](const Program& self) { return pterun_program_weight_bytes(self.get()); });
  py::class_<Method>(module, "Method", py::module_local())
      .def(py::init<const Program&, size_t, pterun_precision>())
      .def("execute", &Method::Execute)
      .def("profile", &Method::Profile)
      .def("buffers", &Method::Buffers)
      .def("reset", &Method::Reset);
  module.def("register_kernels", [] { RaiseIfError(pterun_register_kernels()); });
  module.def("register_backend_xnnpack", [] { RaiseIfError(pterun_register_backend_xnnpack()); });
  module.def("operator_names", Names<pterun_operator_name>);
  module.def("backend_names", Names<pterun_backend_name>);
  module.def("load_library", [](const char* path) { RaiseIfError(pterun_load_library(path)); });
  module.def("get_limit", [](pterun_limit limit) {
    int64_t value;
    RaiseIfError(pterun_get_limit(limit, &value));
    return value;
  });
  module.def("set_limit", [](pterun_limit limit, int64_t value) {
    RaiseIfError(pterun_set_limit(limit, value));
  });
  module.def("get_num_threads", pterun_get_num_threads);
  module.def("set_num_threads", pterun_set_num_threads);
  module.def("isa", pterun_kernels_isa);
  module.attr("MAX_THREADS") = PTERUN_MAX_THREADS;
}

}  // namespace pterun::python
