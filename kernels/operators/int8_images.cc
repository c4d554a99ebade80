// What lies between the layers of a quantized model, on its bytes as they are.

#include <numeric>

#include "kernels/core/operator.h"
#include "kernels/engines/joining.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

constexpr int64_t kTableBytes = 256;

void EveryByte(Workspace& space) {
  uint8_t* const bytes = Data<uint8_t>(space.Write(PTERUN_INT8, PTERUN_INT8, Dims{kTableBytes}));
  if (!space.is_planning()) std::iota(bytes, bytes + kTableBytes, 0);
}

Tensor LookUp(Workspace& space, const Tensor& part, const Tensor& table) {
  RequireShape(RequireInt8(table), {kTableBytes}, "a table");
  if (!IsDense(table)) Unsupported("a table with gaps");
  const Tensor from = space.Read(part, PTERUN_INT8, MemoryOrder(part));
  const Tensor to = space.Temporary(PTERUN_INT8, Sizes(part), MemoryOrder(part));
  if (space.is_planning()) return to;
  ParallelRanges(CeilDiv(Numel(part), 64), 16, [&](int64_t begin, int64_t end) {
    simd::ActiveLoops().look_up(Data<uint8_t>(to) + 64 * begin, Data<uint8_t>(from) + 64 * begin,
                                std::min(64 * end, Numel(part)) - 64 * begin, Data<uint8_t>(table));
  });
  return to;
}

void JoinByTables(Workspace& space) {
  const Argument parts = space.call[0], tables = space.call[2];
  const Joining joining(parts, space.call[1].integer());
  if (space.is_planning()) space.call.SetOutput(PTERUN_INT8, joining.sizes(), joining.order());
  const Tensor& output = space.call.output();
  if (!space.is_planning() && joining.RunByTables(output, tables)) return;
  int64_t start = 0;
  for (size_t i = 0; i < parts.count(); ++i) {
    Tensor part = RequireInt8(parts[i].tensor());
    if (!tables[i].is_none()) part = LookUp(space, part, tables[i].tensor());
    if (!space.is_planning()) start = joining.Place(output, part, start);
  }
}

// The sums are exact, so how the pixels are shared out changes no bit.
void Mean(Workspace& space) {
  constexpr int64_t kMostParts = 16, kLeastPart = 1 << 14;
  const Call& call = space.call;
  const Tensor& input = RequireInt8(call[0].tensor());
  if (input.rank < 3) Fail("shape ", Sizes(input), " has no pixels");
  const int64_t images = input.sizes[0], channels = input.sizes[1];
  const int64_t pixels = Product(Sizes(input).subspan(2)), stride = RoundUp(channels, 8);
  const double scale = float(call[1].number()), zero_point = call[2].number();
  Dims sizes = Dims::Filled(call[3].boolean() ? input.rank : 2, 1);
  sizes[0] = images, sizes[1] = channels;
  const int8_t* const from = Data<int8_t>(space.Read(input, PTERUN_INT8, ChannelsLast(input.rank)));
  float* const means = Data<float>(space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, sizes));
  const int64_t most_parts = std::clamp<int64_t>(pixels * channels / kLeastPart, 1, kMostParts);
  double* const all_sums = space.Take<double>(CheckedProduct(Dims{images, most_parts, stride}));
  if (space.is_planning() || channels == 0) return;
  ParallelRanges(images, pixels * channels / 4, [&](int64_t first, int64_t end) {
    const int64_t parts = std::min<int64_t>(most_parts, pterun_get_available_threads());
    for (int64_t image = first; image < end; ++image) {
      double* const sums = all_sums + image * most_parts * stride;
      ParallelFor(parts, [&](int64_t part) {
        const int64_t begin = pixels * part / parts;
        simd::ActiveLoops().sum_bytes(sums + part * stride,
                                      from + (image * pixels + begin) * channels,
                                      pixels * (part + 1) / parts - begin, channels);
      });
      for (int64_t part = 1; part < parts; ++part) {
        for (int64_t c = 0; c < channels; ++c) sums[c] += sums[part * stride + c];
      }
      const double offset = zero_point * double(pixels), factor = scale / double(pixels);
      for (int64_t c = 0; c < channels; ++c) {
        means[image * channels + c] = float((sums[c] - offset) * factor);
      }
    }
  });
}

constexpr Definition kOperators[] = {
    Declare<EveryByte>(quantized::kEveryByte),
    Declare<Mean>(quantized::kInt8Mean),
    Declare<JoinByTables>(quantized::kJoinByTables),
};

}  // namespace

OperatorFamily int8_images_operators() { return kOperators; }

}  // namespace pterun
