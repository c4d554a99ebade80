#include "kernels/engines/layer.h"

#include <cstring>

#include "kernels/core/packed_operators.h"
#include "kernels/engines/int8_depthwise.h"
#include "kernels/engines/thread_memory.h"
#include "kernels/simd/cpu.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

constexpr size_t kMaxLayers = 3;
// Neighbouring tasks both compute the rows that they share, which must be few of their rows.
constexpr int64_t kFewestTaskRows = 7, kRowsPerSharedRow = 4;

// For all that lies between the layers of one band.
int64_t BandBytes() { return simd::FusedCacheBytes() * 5 / 16; }
// The most that is expected to stay in a core's cache from one layer to the next.
int64_t CachedBytes() { return simd::FusedCacheBytes() / 2; }

Geometry ReadGeometry(const Call& call, size_t first, const Tensor& input) {
  const bool is_int8 = input.dtype == PTERUN_INT8;
  const size_t stride = is_int8 ? int{quantized::kInt8Inputs} : fused::kStride;
  const bool allows_bfloat16 = !is_int8 && call[first + fused::kAllowsBfloat16].boolean();
  const Geometry geometry(call, input, call[first + fused::kWeightSizes].dims(), first + stride,
                          {.may_pad_unevenly = true, .allows_bfloat16 = allows_bfloat16});
  const Filter& filter = geometry.filter;
  CheckedProduct(geometry.output_sizes);
  if (filter.is_transposed || filter.axes() > 2 || Product(filter.sizes) == 0 ||
      (filter.groups > 1 && !filter.is_depthwise() && input.dtype != PTERUN_INT8)) {
    Unsupported("a weight of shape ", filter.sizes, " in ", filter.groups, " groups");
  }
  return geometry;
}

QuantizedLayout Int8Layout(const Filter& filter) {
  return {filter.outputs(), filter.taps(), filter.sizes[1], 1, 8, true, filter.groups};
}

PackedLayout LayoutOf(const Filter& filter, DType dtype) {
  if (filter.is_depthwise()) return {1, filter.taps(), 1, filter.outputs()};
  return dtype == PTERUN_INT8 ? Int8Layout(filter).words : filter.layout();
}

int64_t PackedWords(const Filter& filter, const PackedLayout& layout, DType dtype) {
  if (!filter.is_depthwise()) return layout.words();
  return dtype == PTERUN_INT8 ? Int8Depthwise(filter).packed_words() : filter.packed_words();
}

// Rows from `begin` to `end` of an image.
struct Rows {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t count() const { return end - begin; }
};

Rows ReadBy(const WindowAxis& axis, Rows output) {
  if (output.count() == 0) return {};
  const int64_t last = axis.Start(output.end - 1) + (axis.taps - 1) * axis.dilation;
  const int64_t begin = std::clamp<int64_t>(axis.Start(output.begin), 0, axis.input);
  return {begin, std::clamp(last + 1, begin, axis.input)};
}

class Pipeline {
 public:
  Pipeline(Workspace& space, std::span<const Layer* const> layers, const Tensor& input,
           const Tensor& output)
      : layers_(layers),
        last_(layers.size() - 1),
        images_(input.sizes[0]),
        height_(Axis(last_).output),
        output_(Data<std::byte>(output)) {
    while (band_rows_ < height_ && PlaceBuffers(band_rows_ + 1) <= BandBytes()) ++band_rows_;
    // First and of one size, so that in every call a thread gets the lines that its core holds.
    memory_.emplace(space, MostTasks(),
                    std::max(PlaceBuffers(band_rows_), BandBytes()) / sizeof(float));
    input_ = layers[0]->Read(space, input);
    for (size_t i = 0; i < last_; ++i) {
      wholes_[i] =
          space.Take<std::byte>(CheckedProduct(Dims{images_, Axis(i).output, RowBytes(i)}));
      rounded_wholes_[i] = space.Take<std::byte>(images_ * Axis(i).output * RoundedRowBytes(i));
    }
  }

  void Run() const {
    const int64_t tasks = CountTasks(), rows = images_ * height_;
    if (tasks == 0) return RunInTurn();
    memory_->ForEach(tasks, [&](int64_t task, float* memory, int) {
      const Rows all{rows * task / tasks, rows * (task + 1) / tasks};
      for (int64_t image = all.begin / height_; image * height_ < all.end; ++image) {
        RunRows(image,
                {std::max<int64_t>(all.begin - image * height_, 0),
                 std::min(all.end - image * height_, height_)},
                reinterpret_cast<std::byte*>(memory));
      }
    });
  }

 private:
  const WindowAxis& Axis(size_t layer) const { return layers_[layer]->geometry.window.y; }
  int64_t RowBytes(size_t layer) const {
    return layers_[layer]->geometry.window.x.output * layers_[layer]->output_pixel_bytes();
  }
  // Of a layer's result as the next one takes it, if that is in bfloat16.
  int64_t RoundedRowBytes(size_t layer) const {
    const Layer& next = *layers_[layer + 1];
    return next.takes_bfloat16() ? next.geometry.window.x.input * next.input_pixel_bytes() : 0;
  }
  int64_t MostTasks() const {
    const WindowAxis& axis = Axis(std::min<size_t>(last_, 1));
    const int64_t shared = (axis.taps - 1) * axis.dilation + 1 - axis.stride;
    const int64_t to_outweigh = last_ > 0 ? kRowsPerSharedRow * shared / axis.stride : 0;
    const int64_t rows = images_ * height_;
    // There is one border fewer than there are tasks.
    return std::min(rows / kFewestTaskRows, 1 + rows / std::max<int64_t>(to_outweigh, 1));
  }

  // Returns 0 if the layers had better run one after another, each on all the threads.
  int64_t CountTasks() const {
    const int64_t threads = pterun_get_available_threads(), most = MostTasks();
    if (last_ == 0 || most == 0) return 0;
    // With rows to spare, two tasks for each thread let one make up for another that is slow.
    if (most >= threads) return threads > 1 && most >= 4 * threads ? 2 * threads : threads;
    // With this many threads, each one's part of the whole results often fits its cache anyway.
    int64_t bytes = 0;
    for (size_t i = 0; i < last_; ++i) bytes += images_ * Axis(i).output * RowBytes(i);
    if (bytes / threads <= CachedBytes()) return 0;
    // The pool gives each task a team of threads for its layers.
    return threads / CeilDiv(threads, most);
  }

  // Sets the offsets for a band of so many rows, and gives the bytes in all.
  int64_t PlaceBuffers(int64_t rows) {
    int64_t bytes = 0;
    for (size_t i = last_; i-- > 0;) {
      const WindowAxis& axis = Axis(i + 1);
      rows = std::min((rows - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1, axis.input);
      offsets_[i] = bytes;
      rounded_offsets_[i] = bytes += RoundUp(rows * RowBytes(i), 64);
      bytes += RoundUp(rows * RoundedRowBytes(i), 64);
    }
    return bytes;
  }

  // So many rows of the result of the layer before, as this one takes them.
  const std::byte* InputOf(size_t layer, const std::byte* given, int64_t rows,
                           std::byte* spare) const {
    const Layer& reader = *layers_[layer];
    if (!reader.takes_bfloat16()) return given;
    RoundRows(reinterpret_cast<Word*>(spare), reader.layout, reinterpret_cast<const float*>(given),
              rows * reader.geometry.window.x.input, reader.layout.depth);
    return spare;
  }

  void RunInTurn() const {
    for (size_t i = 0; i <= last_; ++i) {
      const std::byte* const input =
          i == 0 ? input_
                 : InputOf(i, wholes_[i - 1], images_ * Axis(i).input, rounded_wholes_[i - 1]);
      layers_[i]->Run(input, layers_[i]->geometry.window, images_,
                      i == last_ ? output_ : wholes_[i]);
    }
  }

  void RunRows(int64_t image, Rows all, std::byte* memory) const {
    const Window& first = layers_[0]->geometry.window;
    const std::byte* const input =
        input_ + image * first.input_pixels() * layers_[0]->input_pixel_bytes();
    Rows held[kMaxLayers];  // In each layer's buffer.
    const int64_t bands = CeilDiv(all.count(), band_rows_);
    for (int64_t band = 0; band < bands; ++band) {
      Rows wanted[kMaxLayers];
      wanted[last_] = {all.begin + all.count() * band / bands,
                       all.begin + all.count() * (band + 1) / bands};
      for (size_t i = last_; i-- > 0;) wanted[i] = ReadBy(Axis(i + 1), wanted[i + 1]);

      for (size_t i = 0; i <= last_; ++i) {
        Rows fresh = wanted[i];
        if (fresh.count() == 0) continue;
        const int64_t bytes = RowBytes(i), before = (image * height_ + fresh.begin) * bytes;
        std::byte* to = i == last_ ? output_ + before : memory + offsets_[i];
        // The rows that the band before needed too move to the front.
        if (const int64_t kept = held[i].end - fresh.begin; kept > 0) {
          std::memmove(to, to + (fresh.begin - held[i].begin) * bytes, kept * bytes);
          fresh.begin += kept;
          to += kept * bytes;
        }
        held[i] = wanted[i];
        Window window = layers_[i]->geometry.window;
        const Rows given = i == 0 ? Rows{0, first.y.input} : wanted[i - 1];
        window.y.padding = given.begin - window.y.Start(fresh.begin);
        window.y.input = given.count();
        window.y.output = fresh.count();
        const std::byte* const from = i == 0 ? input
                                             : InputOf(i, memory + offsets_[i - 1], given.count(),
                                                       memory + rounded_offsets_[i - 1]);
        layers_[i]->Run(from, window, 1, to, before / sizeof(float));
      }
    }
  }

  const std::span<const Layer* const> layers_;
  const size_t last_;
  const int64_t images_;
  const int64_t height_;
  const std::byte* input_;
  std::byte* const output_;
  std::byte* wholes_[kMaxLayers];  // Each layer's result, if the rows are too few to share out.
  int64_t offsets_[kMaxLayers];    // Of each layer's buffer, in a thread's memory.
  // The same for its copy in bfloat16.
  std::byte* rounded_wholes_[kMaxLayers];
  int64_t rounded_offsets_[kMaxLayers];
  int64_t band_rows_ = 1;
  std::optional<ThreadMemory> memory_;
};

}  // namespace

Layer::Layer(Workspace& space, size_t first, const Tensor& input)
    : dtype(input.dtype),
      geometry(ReadGeometry(space.call, first, input)),
      layout(LayoutOf(geometry.filter, dtype)),
      packed(ReadPacked(space, PackedWords(geometry.filter, layout, dtype), first)),
      plane_stride_(first == 0 && geometry.CanReadPlanes(input) ? geometry.window.input_pixels()
                                                                : 0),
      activation_(space.call[first + fused::kActivation], 1) {
  if (dtype != PTERUN_INT8) {
    if (dtype != PTERUN_FLOAT32) Fail("is not defined for ", DTypeName(dtype));
    epilogue = ReadEpilogue(space, layout.columns, first);
    epilogue.factors = ReadFactors(space, layout.columns, first);
    epilogue.activation = activation_.steps();
    return;
  }
  epilogue = ReadInt8Epilogue(space, geometry.filter.outputs(), first);
  zero_point_ = ReadZeroPoint(space.call, first);
  if (geometry.filter.is_depthwise()) return;
  quantized_ = Int8Layout(geometry.filter).ReadForInt8(space, first);
}

int64_t Layer::input_pixel_bytes() const {
  return geometry.filter.is_depthwise() ? output_pixel_bytes()
                                        : layout.batches * layout.steps * sizeof(Word);
}

const std::byte* Layer::Read(Workspace& space, const Tensor& input) const {
  if (plane_stride_) return Data<std::byte>(input);
  if (takes_bfloat16()) {
    const float* const images = Data<float>(space.Read(input, dtype, geometry.order));
    return static_cast<const std::byte*>(
        ReadFor(space, layout, images, Numel(input) / layout.depth, layout.depth).data);
  }
  if (geometry.filter.is_depthwise())
    return Data<std::byte>(space.Read(input, dtype, geometry.order));
  return static_cast<const std::byte*>(
      ReadPadded(space, input, geometry.order, layout, geometry.filter.groups).data);
}

void Layer::Run(const void* input, const Window& window, int64_t images, void* output,
                int64_t at) const {
  Epilogue part = epilogue;
  if (part.residual) part.residual += at;
  if (geometry.filter.is_depthwise()) {
    const Depthwise job{window, images, layout.columns, dtype, input, output, zero_point_};
    if (dtype == PTERUN_INT8) return Int8Depthwise(geometry.filter).Run(job, packed, part);
    return RunDepthwise(job, packed, part);
  }
  const int64_t outputs = geometry.filter.outputs(), pixel_words = layout.batches * layout.steps;
  std::optional<Quantized> quantized = quantized_;
  if (quantized) quantized->rounded = static_cast<int8_t*>(output);
  // A pointwise layer on some rows of an image is a plain product on those rows. A band of one
  // pixel keeps its window, so that its rounding does not depend on where the bands were cut.
  const bool is_lone_pixel =
      images * window.output_pixels() == 1 && Product(geometry.output_sizes) > outputs;
  const WindowAxis& y = window.y;
  const bool is_plain = !is_lone_pixel && window.x.IsIdentity() && y.taps == 1 && y.stride == 1 &&
                        y.padding <= 0 && y.Start(y.output) <= y.input;
  const int64_t skipped = is_plain ? y.Start(0) * window.x.input * pixel_words : 0;
  Multiply({.layout = layout,
            .b = packed,
            .rows = images * window.output_pixels(),
            .a = static_cast<const Word*>(input) + skipped,
            .a_stride = pixel_words,
            .a_batch_stride = layout.steps,
            .a_plane_stride = plane_stride_,
            .window = is_plain ? nullptr : &window,
            .c = static_cast<float*>(output),
            .c_stride = outputs,
            .c_batch_stride = layout.columns,
            .epilogue = part,
            .quantized = quantized ? &*quantized : nullptr});
}

void RunLayers(Workspace& space, std::span<const Layer* const> layers, const Tensor& input,
               const Tensor& output) {
  for (size_t i = 1; i < layers.size(); ++i) {
    if (!layers[i]->takes_bfloat16() &&
        layers[i]->input_pixel_bytes() != layers[i - 1]->output_pixel_bytes()) {
      Unsupported("a layer between others with ", layers[i]->layout.depth, " inputs");
    }
  }
  if (Numel(output) == 0) return;
  const Pipeline pipeline(space, layers, input, output);
  if (!space.is_planning()) pipeline.Run();
}

}  // namespace pterun
