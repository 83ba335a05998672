#include "runtime/formats/onnx/onnx.h"

#include <algorithm>

#include "runtime/formats/onnx/fields.h"
#include "runtime/formats/onnx/network.h"

namespace fragflow {

bool is_onnx(std::string_view bytes) {
  // Writers put the version first. A TensorFlow SavedModel starts in the same way, but with version 1.
  constexpr int kFirstIrVersion = 3;
  constexpr int kVersionTag = onnx_field::model::kIrVersion << 3;
  return bytes.size() >= 2 && bytes[0] == kVersionTag && static_cast<signed char>(bytes[1]) >= kFirstIrVersion;
}

OnnxNetwork read_onnx_network(std::string_view bytes, OnnxTensorReader& reader) {
  OnnxNetwork network = resolve_onnx(parse_onnx_model(bytes));
  bind_onnx_ops(network, reader);
  plan_onnx_constants(network, reader);
  return network;
}

ModelGraph load_onnx(const Backend& backend, std::string_view bytes, const ExternalData& external) {
  OnnxTensorReader reader{bytes, external};
  const OnnxNetwork network = read_onnx_network(bytes, reader);
  const Backend::Scope scope{backend};
  return lower_onnx(backend, network, reader);
}

std::vector<std::string> onnx_ops() {
  std::vector<std::string> names{std::begin(kOnnxLoaderOps), std::end(kOnnxLoaderOps)};
  for (const auto& [name, row] : onnx_table()) names.push_back(name);
  std::ranges::sort(names);
  return names;
}

}  // namespace fragflow
