// pterun._native: the C API, for the Python package. It is the only file compiled per Python.

#include <memory>

#include "bindings/bundled_cases.h"
#include "bindings/closable.h"
#include "bindings/generator.h"
#include "bindings/inputs.h"
#include "bindings/interrupts.h"
#include "bindings/outputs.h"
#include "pterun/backend_xnnpack.h"
#include "pterun/kernels.h"
#include "pterun/session.h"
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

class Program : public Closable<pterun_program> {
 public:
  Program(const py::tuple& pte, const py::tuple& data, const py::tuple& settings) {
    const pterun_source pte_source = ToSource(pte);
    std::vector<pterun_source> data_sources;
    for (const py::handle source : data) data_sources.push_back(ToSource(source.cast<py::tuple>()));
    const auto text = [&](int i) {
      return settings[i].is_none() ? nullptr : PyBytes_AsString(py::bytes(settings[i]).ptr());
    };
    const auto number = [&](int i) { return settings[i].cast<int64_t>(); };
    const pterun_load_options options{.struct_size = sizeof(options),
                                      .device = text(0),
                                      .cache = text(1),
                                      .threads = int32_t(number(2)),
                                      .precision = pterun_precision(number(3)),
                                      .memory_limit = number(4),
                                      .loop_turns_limit = number(5),
                                      .values_limit = number(6)};
    pterun_program* program;
    CallReleased(pterun_program_load_with_options, &pte_source, data_sources.data(),
                 data_sources.size(), &options, &program);
    // The program reads from these bytes.
    Open({program, [pte, data](pterun_program* done) { pterun_program_free(done); }});
    const std::string_view device = options.device ? options.device : "";
    if (device == "cuda") gpu_ = 0;
    if (device.starts_with("cuda:")) gpu_ = std::atoi(device.substr(5).data());
  }

  // The index of its GPU, or -1.
  int gpu() const { return gpu_; }

  py::list Methods() const {
    const std::shared_ptr<pterun_program> program = Get();
    py::list methods;
    for (size_t i = 0;
         const pterun_method_info* info = pterun_program_method_info(program.get(), i); ++i) {
      const pterun_signature& signature = *pterun_program_method_signature(program.get(), i);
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
  int gpu_ = -1;
};

class Session : public Closable<pterun_session> {
 public:
  // The program's default one.
  explicit Session(const Program& program) {
    const std::shared_ptr<pterun_program> owner = program.Get();
    Open({owner, pterun_program_default_session(owner.get())});
    while_in_use_ = Get();
  }
  Session(const Program& program, const py::object& seed) {
    Make(pterun_session_new, program.Get().get(), seed);
  }
  Session(const Session& original, const py::object& seed) {
    Make(pterun_session_copy, original.Get().get(), seed);
  }

  void Reset() const { CallReleased(pterun_session_reset, Get().get()); }
  void Cancel() const {
    if (const auto session = while_in_use_.lock()) pterun_session_cancel(session.get());
  }

 private:
  template <typename Function, typename Source>
  void Make(Function function, const Source* source, const py::object& seed) {
    const uint64_t number = seed.is_none() ? 0 : seed.cast<uint64_t>();
    pterun_session* session;
    CallReleased(function, source, seed.is_none() ? nullptr : &number, &session);
    Open({session, pterun_session_free});
    while_in_use_ = Get();
  }

  // A call keeps its session, so that it can be cancelled after close().
  std::weak_ptr<pterun_session> while_in_use_;
};

class Method : public Closable<pterun_method> {
 public:
  Method(const Program& owner, const Session& session, size_t index)
      : session_(session.Get()), gpu_(owner.gpu()) {
    const std::shared_ptr<pterun_program> program = owner.Get();
    const pterun_method_info* info = pterun_program_method_info(program.get(), index);
    if (!info) throw py::index_error();
    const pterun_signature& signature = *pterun_program_method_signature(program.get(), index);
    input_labels_ = Labels(info->name, "input", signature.input_names, info->input_count);
    output_labels_ = Labels(info->name, "output", signature.output_names, info->output_count);
    declared_.assign(info->inputs, info->inputs + info->input_count);
    output_count_ = info->output_count;
    pterun_method* method;
    CallReleased(pterun_session_load_method, session.Get().get(), info->name, &method);
    Open({method, pterun_method_free});
  }

  py::list Execute(const py::tuple& objects) const {
    CallContext context;
    return Run(objects, nullptr, context);
  }

  py::list Profile(const py::tuple& objects) const {
    const auto observe = [](void* context, const pterun_event* event) {
      pterun_error_free(Guard([&] {
        CallContext::Of(context).events.emplace_back(
            *event, event->output ? Sizes(*event->output) : DimSpan());
      }));
    };
    CallContext context;
    Run(objects, observe, context);
    py::list result;
    for (const auto& [event, shape] : context.events) {
      result.append(py::make_tuple(ToStr(event.name), event.instruction, event.start,
                                   event.duration, ToTuple(shape.data(), shape.size())));
    }
    return result;
  }

  py::list Buffers() const {
    const std::shared_ptr<pterun_method> method = Get();
    py::list buffers;
    while (const pterun_buffer_info* info =
               pterun_method_buffer_info(method.get(), buffers.size())) {
      buffers.append(py::make_tuple(Describe(*info->value, info->name), info->has_first_contents));
    }
    return buffers;
  }

  py::dict CpuOperators() const {
    const std::shared_ptr<pterun_method> method = Get();
    py::dict calls;
    for (size_t i = 0; const pterun_use* use = pterun_method_cpu_operator(method.get(), i); ++i) {
      calls[ToStr(use->name)] = use->calls;
    }
    return calls;
  }

  void Reset() const { CallReleased(pterun_method_reset, Get().get()); }

 private:
  struct CallContext : InterruptPoller {
    static CallContext& Of(void* context) {
      return static_cast<CallContext&>(*static_cast<InterruptPoller*>(context));
    }
    std::vector<std::pair<pterun_event, Dims>> events;
  };

  py::list Run(const py::tuple& objects, void (*observe)(void*, const pterun_event*),
               InterruptPoller& poller) const {
    const std::shared_ptr<pterun_method> method = Get();
    const std::shared_ptr<pterun_session> session = session_.lock();
    std::vector<Input> inputs;
    inputs.reserve(objects.size());  // The values point into it.
    std::vector<pterun_value> values(objects.size());
    GpuInputs gpu{gpu_};
    if (gpu_ >= 0) gpu.stream = imported::input_stream(objects).cast<intptr_t>();
    // A wrong count is the runtime's to report, ahead of anything about the values.
    for (size_t i = 0; i < values.size() && values.size() == declared_.size(); ++i) {
      values[i] = inputs.emplace_back(objects[i], declared_[i], input_labels_[i], gpu).value();
    }
    Outputs outputs(output_count_);
    const auto first_on_gpu = std::ranges::find_if(inputs, &Input::is_on_gpu);
    const bool uses_gpu_memory = first_on_gpu != inputs.end();
    const auto on_gpu = uses_gpu_memory ? std::make_unique<bool[]>(inputs.size()) : nullptr;
    if (uses_gpu_memory) std::ranges::transform(inputs, on_gpu.get(), &Input::is_on_gpu);
    const pterun_execute_options options{.struct_size = sizeof(options),
                                         .context = &poller,
                                         .observe = observe,
                                         .should_stop = poller.should_stop(),
                                         .inputs_on_device = on_gpu.get(),
                                         .input_stream = reinterpret_cast<void*>(gpu.stream),
                                         .outputs_on_device = uses_gpu_memory};
    poller.Finish(TryReleased(pterun_method_execute_with_options, method.get(), values.data(),
                              values.size(), outputs.data(), output_count_, &options));
    const bool as_torch = std::ranges::any_of(inputs, &Input::is_torch);
    py::list results;
    for (size_t i = 0; i < output_count_; ++i) {
      results.append(uses_gpu_memory
                         ? outputs.TakeFromGpu(i, gpu_, objects[first_on_gpu - inputs.begin()])
                         : outputs.Take(i, as_torch, output_labels_[i]));
    }
    return results;
  }

  std::weak_ptr<pterun_session> session_;
  int gpu_;
  std::vector<py::str> input_labels_, output_labels_;
  std::vector<pterun_value_info> declared_;
  size_t output_count_;
};

template <const char* (*kNameAt)(size_t)>
py::list Names() {
  py::list names;
  for (size_t i = 0; const char* name = kNameAt(i); ++i) names.append(ToStr(name));
  return names;
}

}  // namespace

PYBIND11_MODULE(_native, module, py::mod_gil_not_used()) {
  py::class_<Program>(module, "Program", py::module_local())
      .def(py::init<const py::tuple&, const py::tuple&, const py::tuple&>())
      .def("close", &Program::Close)
      .def("methods", &Program::Methods)
      .def("bundled_case", [](const Program& self,
                              size_t index) { return CopyBundledCase(self.Get().get(), index); })
      .def("weight_bytes",
           [](const Program& self) { return pterun_program_weight_bytes(self.Get().get()); });
  py::class_<Session>(module, "Session", py::module_local())
      .def(py::init<const Program&>())
      .def(py::init<const Program&, const py::object&>())
      .def(py::init<const Session&, const py::object&>())
      .def("close", &Session::Close)
      .def("reset", &Session::Reset)
      .def("cancel", &Session::Cancel);
  py::class_<Method>(module, "Method", py::module_local())
      .def(py::init<const Program&, const Session&, size_t>())
      .def("close", &Method::Close)
      .def("execute", &Method::Execute)
      .def("profile", &Method::Profile)
      .def("buffers", &Method::Buffers)
      .def("cpu_operators", &Method::CpuOperators)
      .def("reset", &Method::Reset);
  py::class_<Generator>(module, "Generator", py::module_local())
      .def(py::init([](const Program& program) { return new Generator(program.Get().get()); }))
      .def("close", &Generator::Close)
      .def("info", &Generator::Info)
      .def("start", &Generator::Start)
      .def("next", &Generator::Next)
      .def("progress", &Generator::Progress);
  py::class_<GpuOutput>(module, "GpuOutput", py::module_local())
      .def("gpu", &GpuOutput::gpu)
      .def("to_dlpack", &GpuOutput::ToDLPack);
  module.def("set_main_thread", [](unsigned long id) { InterruptPoller::main_thread = id; });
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
