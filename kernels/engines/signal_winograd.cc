#include "kernels/engines/signal_winograd.h"

#include <bit>

#include "kernels/engines/block_product.h"
#include "kernels/engines/thread_memory.h"
#include "kernels/simd/loops.h"

namespace pterun {
namespace {

using Transforms = simd::SignalWinograd;

constexpr int64_t kSide = Transforms::kSide, kPoints = Transforms::kPoints;
constexpr int64_t kMostTaps = 64;
// The tiles that share one transform of a panel of weights.
constexpr int64_t kBandTiles = Transforms::kMostTiles, kFewestBandTiles = 12;
constexpr int64_t kDepthAtOnce = 192;
// Less than an image's, since fewer points make up the sum.
constexpr float kWidestRange = 40;

// The pixels as [outer, the window's axis, inner].
struct Signals {
  // If the window has taps along one axis, and leaves the others as they are.
  static std::optional<Signals> Of(const Convolver& job) {
    std::optional<WindowAxis> along;
    int64_t outer = job.input.sizes[0], inner = 1;
    for (const WindowAxis& axis : {job.window.z, job.window.y, job.window.x}) {
      if (axis.IsIdentity()) {
        (along ? inner : outer) *= axis.output;
      } else if (std::exchange(along, axis)) {
        return std::nullopt;
      }
    }
    return along ? std::optional(Signals{outer, *along, inner}) : std::nullopt;
  }

  // Under a dilation, each of so many interleaved lines is convolved by itself.
  int64_t phases() const { return std::min(axis.dilation, axis.output); }
  int64_t lines() const { return outer * phases() * inner; }
  int64_t tiles() const { return CeilDiv(axis.output, kSide * axis.dilation); }  // Of a line.
  int64_t pieces() const { return CeilDiv(axis.taps, kSide); }

  int64_t outer;
  WindowAxis axis;
  int64_t inner;
};

class SignalWinograd {
 public:
  SignalWinograd(Workspace& space, const Convolver& job, const float* packed,
                 const Epilogue& epilogue)
      : job_(job),
        packed_(packed),
        epilogue_(epilogue),
        signals_(*Signals::Of(job)),
        memory_(space,
                layout_.panels() * CeilDiv(signals_.lines() * signals_.tiles(), kFewestBandTiles),
                kPoints * (weight_stride_ + sum_stride_ + point_stride_)),
        zeros_(space.Take<float>(layout_.depth)) {}

  void Run() {
    std::fill_n(zeros_, layout_.depth, 0.0f);
    CutIntoBands();
    const int64_t panels = layout_.panels();
    struct alignas(64) {
      int64_t band, panel;
    } held[ThreadMemory::kMaxSlots];  // What each slot has transformed.
    for (int slot = 0; slot < memory_.slots(); ++slot) held[slot] = {-1, -1};
    memory_.ForEach(bands_ * panels, [&](int64_t task, float* memory, int slot) {
      const Band band = BandAt(task / panels, memory);
      if (std::exchange(held[slot].band, task / panels) != task / panels) TransformInput(band);
      const bool has_weights =
          std::exchange(held[slot].panel, task % panels) == task % panels && depth_ <= kDepthAtOnce;
      const PackedLayout::Panel panel = layout_.PanelAt(0, task % panels);
      // Where the tasks are fewer than the threads, the rest take part here.
      ParallelFor(kPoints, [&](int64_t point) { Multiply(band, panel, int(point), has_weights); });
      TransformOutput(band, panel);
    });
  }

 private:
  // Some neighbouring tiles of one line. The positions are along the window's axis.
  struct Stretch {
    int64_t outer, start, inner;
    int64_t pixels;

    int64_t tiles() const { return CeilDiv(pixels, kSide); }
  };

  // Each stretch's points have a row for each tile, and one more for each piece after the first.
  struct Band {
    float *weights, *sums, *points;
    int64_t count;
    Stretch stretches[kBandTiles];
    int64_t tiles;
    int64_t rows[kBandTiles];  // Of the points, by tile.
  };

  // Lines are cut into segments, and a band takes a segment of one line or of several.
  void CutIntoBands() {
    const int64_t threads = pterun_get_available_threads(), panels = layout_.panels();
    const int64_t tiles = signals_.tiles(), lines = signals_.lines();
    const int64_t most = std::max<int64_t>(lines * tiles / kFewestBandTiles, 1);
    const auto for_threads = [&](int64_t bands) {
      const int64_t even =
          bands * panels % threads ? RoundUp(bands, CeilDiv(threads, panels)) : bands;
      return std::max(bands, std::min(even, most));
    };
    segments_ = CeilDiv(tiles, kBandTiles);
    if (lines == 1) segments_ = for_threads(segments_);
    const int64_t rows = CeilDiv(tiles, segments_) + extra_rows_, stretches = segments_ * lines;
    bands_ =
        std::min(for_threads(CeilDiv(stretches, (kBandTiles + extra_rows_) / rows)), stretches);
  }

  Band BandAt(int64_t index, float* memory) const {
    const WindowAxis& axis = signals_.axis;
    const int64_t tiles = signals_.tiles(), phases = signals_.phases(), inner = signals_.inner;
    const int64_t all = segments_ * signals_.lines(), each = all / bands_, longer = all % bands_;
    const int64_t first = index * each + std::min(index, longer);
    Band band;
    band.weights = memory;
    band.sums = band.weights + kPoints * weight_stride_;
    band.points = band.sums + kPoints * sum_stride_;
    band.count = band.tiles = 0;
    for (int64_t at = first; at < first + each + (index < longer); ++at) {
      const int64_t phase = at / inner % phases, segment = at / inner / phases % segments_;
      const int64_t begin = tiles * segment / segments_ * kSide;
      const int64_t end = std::min(tiles * (segment + 1) / segments_ * kSide,
                                   CeilDiv(axis.output - phase, axis.dilation));
      if (end <= begin) continue;
      const Stretch stretch{at / inner / phases / segments_, phase + begin * axis.dilation,
                            at % inner, end - begin};
      for (int64_t i = 0; i < stretch.tiles(); ++i, ++band.tiles) {
        band.rows[band.tiles] = band.tiles + band.count * extra_rows_;
      }
      band.stretches[band.count++] = stretch;
    }
    return band;
  }

  // From the first tap of the stretch's first pixel to the last of its line, so that no bit depends
  // on where the line is cut.
  Transforms::Pixels InputOf(const Stretch& stretch) const {
    const WindowAxis& axis = signals_.axis;
    const int64_t start = axis.Start(stretch.start);
    const auto before = [&](int64_t position) {
      return CeilDiv(std::max<int64_t>(position - start, 0), axis.dilation);
    };
    return {Data<float>(job_.input),
            ((stretch.outer * axis.input + start) * signals_.inner + stretch.inner) * pixel_stride_,
            axis.dilation * signals_.inner * pixel_stride_, before(0),
            std::min(before(axis.input),
                     CeilDiv(axis.output - stretch.start, axis.dilation) + axis.taps - 1)};
  }

  void TransformInput(const Band& band) const {
    float* points = band.points;
    for (const Stretch& stretch : std::span(band.stretches, band.count)) {
      const int64_t rows = stretch.tiles() + extra_rows_;
      transforms_.input({points, point_stride_, rows, layout_.depth}, InputOf(stretch));
      points += rows * layout_.depth;
    }
  }

  // A tile's row of points runs on into those of the next tiles, which the later pieces take.
  void Multiply(const Band& band, const PackedLayout::Panel& panel, int point,
                bool has_weights) const {
    const int64_t channels = layout_.depth, tap_stride = channels * panel.width;
    const int64_t at_once = CeilDiv(depth_, CeilDiv(depth_, kDepthAtOnce));
    float* const weights = band.weights + point * weight_stride_;
    for (int64_t begin = 0; begin < depth_; begin += at_once) {
      const int64_t end = std::min(begin + at_once, depth_);
      for (int64_t k = begin, count; k < end && !has_weights; k += count) {
        const int64_t tap = k / channels * kSide;
        count = std::min(end - k, channels - k % channels);
        transforms_.weights(weights + (k - begin) * panel.width, point,
                            packed_ + panel.offset + tap * tap_stride + k % channels * panel.width,
                            std::min(kSide, layout_.taps - tap), tap_stride, count * panel.width);
      }
      MultiplyBlock({.layout = PackedLayout(1, 1, end - begin, panel.width),
                     .b = weights,
                     .a = band.points + point * point_stride_ + begin,
                     .a_stride = channels,
                     .rows = band.tiles,
                     .chosen_rows = band.rows,
                     .c = band.sums + point * sum_stride_,
                     .c_stride = panel.width,
                     .accumulates = begin > 0});
    }
  }

  void TransformOutput(const Band& band, const PackedLayout::Panel& panel) const {
    const int64_t column = panel.first_column, line = signals_.inner * layout_.columns;
    float* sums = band.sums;
    for (const Stretch& stretch : std::span(band.stretches, band.count)) {
      const int64_t at = (stretch.outer * signals_.axis.output + stretch.start) * line +
                         stretch.inner * layout_.columns + column;
      const simd::Winograd::Output output{
          .corner = Data<float>(job_.output) + at,
          .rows = 1,
          .columns = stretch.pixels,
          .row_stride = 0,
          .column_stride = signals_.axis.dilation * line,
          .factors = epilogue_.factors ? epilogue_.factors + column : nullptr,
          .bias = epilogue_.bias ? epilogue_.bias + column : nullptr,
          .residual = epilogue_.residual ? epilogue_.residual + at : nullptr,
          .min = epilogue_.min,
          .max = epilogue_.max,
          .widest_range = kWidestRange};
      uint64_t refused = transforms_.output(
          output, {sums, sum_stride_, stretch.tiles(), panel.width}, panel.columns);
      for (; refused; refused &= refused - 1) {
        ConvolveDirectly(InputOf(stretch), output, panel, kSide * std::countr_zero(refused));
      }
      epilogue_.Activate(output.corner, panel.columns, stretch.pixels, output.column_stride);
      sums += stretch.tiles() * panel.width;
    }
  }

  // Each pixel of the tile that starts at `first`, from its own window alone.
  void ConvolveDirectly(const Transforms::Pixels& input, const simd::Winograd::Output& output,
                        const PackedLayout::Panel& panel, int64_t first) const {
    const int64_t pixels = std::min(kSide, output.columns - first);
    const Word* addresses[kMostTaps * simd::kMaxTileRows];
    for (int64_t tap = 0; tap < layout_.taps; ++tap) {
      for (int64_t x = 0; x < pixels; ++x) {
        const int64_t i = first + x + tap;
        const bool is_inside = i >= input.begin && i < input.end;
        addresses[tap * simd::kMaxTileRows + x] = reinterpret_cast<const Word*>(
            is_inside ? input.data + (input.offset + i * input.step) : zeros_);
      }
    }
    MultiplyPixels(layout_, packed_, panel, addresses, output, first * output.column_stride,
                   pixels);
  }

  const Convolver& job_;
  const float* const packed_;
  const Epilogue& epilogue_;
  const Signals signals_;
  const Transforms& transforms_ = simd::ActiveLoops().signal_winograd;
  const PackedLayout layout_ = job_.filter.layout();
  const int64_t pixel_stride_ = job_.pixel_stride();
  const int64_t extra_rows_ = signals_.pieces() - 1;
  const int64_t depth_ = signals_.pieces() * layout_.depth;
  const int64_t width_ = layout_.PanelAt(0, 0).width;
  const int64_t weight_stride_ = SpreadOverCache(std::min(kDepthAtOnce, depth_) * width_);
  const int64_t sum_stride_ = SpreadOverCache(kBandTiles * width_);
  const int64_t point_stride_ = SpreadOverCache((kBandTiles + extra_rows_) * layout_.depth);
  const ThreadMemory memory_;
  float* const zeros_;
  int64_t segments_;
  int64_t bands_;
};

}  // namespace

bool SuitsSignalWinograd(const Convolver& job) {
  // In multiplications, and measured: for one point of one channel of a tile's input or output, and
  // for one point of a weight.
  constexpr double kPixelPrice = 8, kWeightPrice = 8;
  const Filter& filter = job.filter;
  const std::optional<Signals> signals = Signals::Of(job);
  if (filter.is_transposed || filter.groups != 1 || filter.operands != Operands::kFloat32 ||
      Numel(job.input) == 0 || Numel(job.output) == 0 || !signals || signals->axis.stride != 1 ||
      signals->axis.taps > kMostTaps || signals->axis.dilation > signals->axis.output) {
    return false;
  }
  const double tiles = double(signals->tiles()), pieces = double(signals->pieces());
  const double sharers = std::min(tiles * double(signals->lines()), double(kBandTiles));
  const double of_pixels =
      (tiles + pieces - 1) / double(filter.inputs()) + tiles / double(filter.outputs());
  const double price = kPoints * double(signals->phases()) *
                       (tiles * pieces * (1 + kWeightPrice / sharers) + kPixelPrice * of_pixels);
  return price < 0.9 * double(signals->axis.output) * double(signals->axis.taps);
}

void RunSignalWinograd(Workspace& space, const Convolver& job, const float* packed,
                       const Epilogue& epilogue) {
  SignalWinograd winograd(space, job, packed, epilogue);
  if (!space.is_planning()) winograd.Run();
}

}  // namespace pterun
