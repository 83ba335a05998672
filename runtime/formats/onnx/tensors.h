#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/backend/host_tensor.h"
#include "runtime/formats/onnx/messages.h"
#include "runtime/formats/onnx/onnx.h"

// The values of the tensors in an ONNX file.

namespace fragflow {

/// What turns stored integers into floats: `(x - zero_point) * scale`, with the attributes of `DequantizeLinear`.
struct OnnxDequantization {
  OnnxTensor scale;
  std::optional<OnnxTensor> zero_point{};
  int axis = 1;
  int block_size = 0;
};

/// How a stored tensor becomes a constant of the graph.
struct OnnxDecoding {
  /// As for `transpose`. Empty to keep the order.
  std::vector<int> axes{};
  /// Whether an integer above or below int32's range is clamped to it. If not, it is refused.
  bool clamps_above = false;
  bool clamps_below = false;
  std::optional<OnnxDequantization> dequantization{};
};

class OnnxTensorReader {
 public:
  OnnxTensorReader(std::string_view file, const ExternalData& external)
      : external_{external}, bytes_at_hand_{file.size()} {}

  /// Throws unless the tensor has as many values as its shape needs. Also throws once the tensors that it was asked
  /// about are many times the size of the files, as they are if they overlap.
  void check(const OnnxTensor& tensor);
  /// Its bytes, unless it is stored as numbers.
  std::optional<std::string_view> raw_bytes(const OnnxTensor& tensor);
  /// The values of a tensor that was checked.
  HostTensor read(const OnnxTensor& tensor, const OnnxDecoding& decoding = {});
  /// The same on the GPU, for one that is not empty. They are never all in host memory.
  Tensor upload(const Backend& backend, const OnnxTensor& tensor, const OnnxDecoding& decoding);

 private:
  const ExternalData& external_;
  std::map<std::string_view, std::string_view> files_;
  std::uint64_t bytes_at_hand_;
  std::uint64_t bytes_checked_ = 0;
};

/// The raw bytes of floats in a float type, rounded to the nearest. Undoes the transpose by `axes`.
std::string encode_onnx_floats(const HostTensor& values, OnnxType type, const std::vector<int>& axes);

}  // namespace fragflow
