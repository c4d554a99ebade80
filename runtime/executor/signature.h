// A method's border: checking what the caller passes, and making what the caller gets.
#pragma once

#include "runtime/device/device.h"
#include "runtime/graph/graph.h"

namespace pterun {

// For messages: "input 1 (mask)", and the names of the inputs that have one.
std::string InputLabel(const Graph& graph, size_t index);
std::vector<std::string> NamedInputs(const Graph& graph);

void CheckInputCount(const Graph& graph, size_t count);

// Throws unless `given` can be input number `index`. Returns it, with an int turned into a double
// where the method takes one.
pterun_value CheckInput(const Graph& graph, size_t index, const pterun_value& given);

// A tensor that the caller can own. On the host, its description and its elements are one
// allocation.
class OutputBlock {
 public:
  OutputBlock() = default;
  // In the device's memory, if one is given.
  OutputBlock(int64_t bytes, const Device* device);

  explicit operator bool() const { return buffer_.data(); }
  std::byte* data() const { return on_device_ ? on_device_->data : buffer_.data() + kHeaderBytes; }
  int64_t bytes() const { return bytes_; }

  // Gives the memory away, described as `tensor`. FreeOutput() takes it back.
  pterun_value Release(const Tensor& tensor);

 private:
  friend void FreeOutput(pterun_value& output);

  // It may outlive the program.
  struct DeviceMemory {
    DeviceMemory(const Device& opened, int64_t bytes)
        : device(opened), data(device.AllocateOutput(bytes)) {}
    ~DeviceMemory() { device.FreeOutput(data); }
    const Device device;
    std::byte* const data;
  };
  struct Header {
    Tensor tensor;
    DeviceMemory* on_device;
  };
  static constexpr int64_t kHeaderBytes = RoundUp(sizeof(Header), kAlignment);

  Buffer buffer_;
  std::unique_ptr<DeviceMemory> on_device_;
  int64_t bytes_ = 0;
};

// A number, none, or a copy of a string for the caller to own.
pterun_value CopyForCaller(const pterun_value& value);
void FreeOutput(pterun_value& output);

}  // namespace pterun
