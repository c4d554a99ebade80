// A method's border: checking what the caller passes, and making what the caller gets.
#pragma once

#include "runtime/device/device.h"
#include "runtime/executor/spare_outputs.h"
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
  // On the host, in memory that goes back to the spares if they still exist.
  OutputBlock(int64_t bytes, const std::shared_ptr<SpareOutputs>& spares);

  explicit operator bool() const { return bool(header_); }
  std::byte* data() const {
    return header_->on_device ? header_->on_device->data : header_->memory.data() + kHeaderBytes;
  }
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
  // It lies at the start of its own `memory`.
  struct Header {
    Tensor tensor{};
    Buffer memory;
    std::unique_ptr<DeviceMemory> on_device{};
    std::weak_ptr<SpareOutputs> spares{};
  };
  struct Deleter {
    void operator()(Header* header) const;
  };
  static constexpr int64_t kHeaderBytes = RoundUp(sizeof(Header), kAlignment);

  OutputBlock(Buffer memory, int64_t bytes);

  std::unique_ptr<Header, Deleter> header_;
  int64_t bytes_ = 0;
};

// A number, none, or a copy of a string for the caller to own.
pterun_value CopyForCaller(const pterun_value& value);
void FreeOutput(pterun_value& output);

}  // namespace pterun
