#include "runtime/llm/token_method.h"

#include <bit>
#include <cmath>
#include <numeric>

namespace pterun {
namespace {

template <typename... Parts>
[[noreturn]] void Refuse(const pterun_method_info& info, const Parts&... parts) {
  Throw(PTERUN_ERROR_INPUT, "this is no language model: ", info.name, parts...);
}

bool IsIndices(const pterun_value_info& value) {
  return value.kind == PTERUN_KIND_TENSOR &&
         (value.dtype == PTERUN_INT64 || value.dtype == PTERUN_INT32);
}

bool IsLogits(const pterun_value_info& value) {
  return value.kind == PTERUN_KIND_TENSOR && IsFloating(value.dtype) &&
         (value.rank == 2 || value.rank == 3) && value.sizes[0] == 1 &&
         value.sizes[value.rank - 1] > 0;
}

std::string Describe(const pterun_value_info& value) {
  if (value.kind != PTERUN_KIND_TENSOR) return "no tensor";
  return Text(DTypeName(value.dtype), DimSpan(value.sizes, value.rank));
}

// A tensor of either kind of integer, and its elements.
class Indices {
 public:
  Indices(std::vector<int64_t> numbers, DType dtype, const Dims& sizes)
      : wide_(std::move(numbers)) {
    if (dtype == PTERUN_INT32) narrow_.assign(wide_.begin(), wide_.end());
    void* const data = dtype == PTERUN_INT32 ? static_cast<void*>(narrow_.data()) : wide_.data();
    tensor_ = DenseTensor(data, dtype, sizes);
  }
  Indices(const Indices&) = delete;

  pterun_value value() { return {PTERUN_KIND_TENSOR, {.tensor = &tensor_}}; }

 private:
  std::vector<int64_t> wide_;
  std::vector<int32_t> narrow_;
  Tensor tensor_;
};

float FromFloat16(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                     : exponent == 0 ? float(fraction) * 0x1p-24f
                                     : float(fraction + 1024) * float(1 << exponent) * 0x1p-25f;
  return bits >> 15 ? -size : size;
}

void ReadRow(std::span<float> to, const Tensor& logits, int64_t row) {
  const int64_t step = logits.strides[logits.rank - 1];
  const int64_t first = row * logits.strides[logits.rank - 2];
  const auto read = [&](const auto* from, const auto& widen) {
    for (size_t i = 0; i < to.size(); ++i) to[i] = float(widen(from[first + i * step]));
  };
  if (logits.dtype == PTERUN_FLOAT32) return read(Data<float>(logits), std::identity());
  if (logits.dtype == PTERUN_FLOAT64) return read(Data<double>(logits), std::identity());
  if (logits.dtype == PTERUN_FLOAT16) return read(Data<uint16_t>(logits), FromFloat16);
  read(Data<uint16_t>(logits), [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
}

struct Outputs : std::vector<pterun_value> {
  using vector::vector;
  ~Outputs() {
    for (pterun_value& output : *this) pterun_output_free(&output);
  }
};

}  // namespace

TokenMethod::TokenMethod(Session& session, const pterun_method_info& info, bool needs_logits)
    : layout_(Recognize(info, needs_logits)),
      inputs_(info.inputs, info.inputs + info.input_count),
      output_count_(info.output_count),
      method_(session.LoadMethod(info.name)) {
  if (takes_positions() && plan().graph().states.empty()) {
    Refuse(info, " takes positions, but keeps no KV cache");
  }
}

TokenMethod::Layout TokenMethod::Recognize(const pterun_method_info& info, bool needs_logits) {
  Layout layout;
  for (int index = 0; index < int(info.input_count); ++index) {
    const pterun_value_info& input = info.inputs[index];
    if (input.kind == PTERUN_KIND_NONE || input.kind == PTERUN_KIND_BOOL) continue;
    const bool is_row = input.rank == 2 && input.sizes[0] == 1 && input.sizes[1] > 0;
    int& role = is_row ? layout.tokens : layout.positions;
    if (!IsIndices(input) || !(is_row || input.rank <= 1) || role >= 0) {
      Refuse(info, " must take only tokens, as integers of shape [1, count], and their positions, ",
             "but input ", index, " is ", Describe(input));
    }
    role = index;
  }
  if (layout.tokens < 0) Refuse(info, " takes no tokens, as integers of shape [1, count]");
  if (!needs_logits) return layout;

  const std::span outputs(info.outputs, info.output_count);
  const auto logits = std::ranges::find_if(outputs, IsLogits);
  if (logits == outputs.end()) {
    Refuse(info, " gives no logits, of shape [1, vocabulary] or [1, count, vocabulary]");
  }
  layout.logits = int(logits - outputs.begin());
  layout.vocabulary_size = logits->sizes[logits->rank - 1];
  layout.gives_every_row = logits->sizes[logits->rank - 2] == info.inputs[layout.tokens].sizes[1];
  return layout;
}

void TokenMethod::Run(std::span<const int64_t> tokens, int64_t position, std::span<float> logits,
                      const pterun_execute_options& options) const {
  std::vector<pterun_value> values;
  for (const pterun_value_info& input : inputs_) values.push_back(input.example);

  const int64_t count = std::max<int64_t>(tokens.size(), fewest_tokens());
  std::vector<int64_t> padded(tokens.begin(), tokens.end());
  padded.resize(count);
  Indices token_input(std::move(padded), inputs_[layout_.tokens].dtype, Dims{1, count});
  values[layout_.tokens] = token_input.value();

  std::optional<Indices> position_input;
  if (takes_positions()) {
    const pterun_value_info& declared = inputs_[layout_.positions];
    std::vector<int64_t> positions(declared.rank == 1 && declared.sizes[0] > 1 ? count : 1);
    std::iota(positions.begin(), positions.end(), position);
    const Dims sizes = declared.rank == 0 ? Dims() : Dims{std::ssize(positions)};
    values[layout_.positions] =
        position_input.emplace(std::move(positions), declared.dtype, sizes).value();
  }

  Outputs outputs(output_count_);
  method_.Execute(values, outputs, options);
  if (logits.empty()) return;
  const Tensor& result = *outputs[layout_.logits].as.tensor;
  const int64_t rows = result.sizes[result.rank - 2];
  if (result.sizes[result.rank - 1] != std::ssize(logits) || Numel(result) == 0 ||
      (rows != 1 && rows != count)) {
    Throw(PTERUN_ERROR_EXECUTION, count, " tokens gave logits of shape ", Sizes(result));
  }
  ReadRow(logits, result, rows == 1 ? 0 : std::ssize(tokens) - 1);
}

}  // namespace pterun
