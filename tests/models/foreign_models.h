#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fragflow/fragflow.h"
#include "runtime/files/elements.h"
#include "tests/onnx/builder.h"
#include "tests/tflite/builder.h"

// Small ONNX and TensorFlow Lite files, and the archives that go with them.

namespace fragflow::test {

inline Model load_from_memory(std::string_view file, const LoadModelOptions& options = {}) {
  return Model::load(gpu(), std::as_bytes(std::span{file}), options);
}

/// An archive whose members are not compressed. Its offsets count from its own start.
inline std::string zip_of(const std::vector<std::pair<std::string, std::string>>& members) {
  const auto number = encode_little_endian;
  std::string files;
  std::string directory;
  for (const auto& [name, bytes] : members) {
    std::uint32_t crc = ~0U;
    for (const char byte : bytes) {
      crc ^= static_cast<unsigned char>(byte);
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0xEDB88320 : 0);
    }
    const std::string header = number(20, 2) + number(0, 8) + number(~crc, 4) + number(bytes.size(), 4) +
                               number(bytes.size(), 4) + number(name.size(), 4);
    directory.append("PK\1\2" + number(20, 2))
        .append(header)
        .append(10, '\0')
        .append(number(files.size(), 4))
        .append(name);
    files.append("PK\3\4").append(header).append(name).append(bytes);
  }
  return files + directory + "PK\5\6" + number(0, 4) + number(members.size(), 2) + number(members.size(), 2) +
         number(directory.size(), 4) + number(files.size(), 4) + number(0, 2);
}

/// A convolution named "features:0" of images [n, 3, 6, 6], its mean, and 4 scores named "scores:0".
inline std::string onnx_classifier() {
  return OnnxBuilder{13}
      .input("input:0", OnnxType::float32, Shape{-1, 3, 6, 6})
      .initializer(onnx_floats("conv.weight", random_floats({2, 3, 3, 3}, 1)))
      .initializer(onnx_floats("conv.bias", {2}, {0.5F, -0.5F}))
      .initializer(onnx_floats("fc.weight", random_floats({2, 4}, 2)))
      .node("Conv", {"input:0", "conv.weight", "conv.bias"}, {"features:0"})
      .node("ReduceMean", {"features:0"}, {"pooled"}, {{"axes", std::vector{2, 3}}, {"keepdims", 0}})
      .node("MatMul", {"pooled", "fc.weight"}, {"scores:0"})
      .output("scores:0")
      .bytes();
}

/// From an image "t0" of [1, 2, 2, 3], the mean "t2" of each channel, and those reversed as "t4", which has labels.
/// The signature "classify" is the same, and "other" multiplies two numbers by a matrix of its own.
inline std::string tflite_classifier() {
  using lite::Flat;
  using Flats = std::vector<Flat>;
  lite::File file;
  lite::Subgraph& first = file.subgraph();
  const int image = first.input(lite::f32, {1, 2, 2, 3});
  const int means = first.op("MEAN", {image, first.ints({1, 2})});
  first.outputs = {first.op("FULLY_CONNECTED", {means, first.floats({3, 3}, {0, 0, 1, 0, 1, 0, 1, 0, 0})})};
  lite::Subgraph& second = file.subgraph();
  second.outputs = {second.op("FULLY_CONNECTED", {second.input(lite::f32, {1, 2}), second.floats({1, 2}, {1, 10})})};
  file.sign("classify", 0);
  file.sign("other", 1);

  const Flat pixels{{{0, 1}, {1, Flat{{{0, lite::Floats{100, 50, 0}}, {1, lite::Floats{10}}}}}}};
  const Flat labels{{{0, std::string{"names.txt"}}, {2, 2}}};
  const Flat subgraph{{{2, Flats{Flat{{{4, Flats{pixels}}}}}}, {3, Flats{Flat{{{6, Flats{labels}}}}}}}};
  file.metadata.push_back({{{0, std::string{"TFLITE_METADATA"}}, {1, static_cast<int>(file.buffers.size())}}});
  file.buffers.push_back({{{0, lite::flat_bytes({{{3, Flats{subgraph}}}}, "M001")}}});
  return file.bytes() + zip_of({{"names.txt", "blue\r\ngreen\r\nred\r\n"}});
}

/// Adds its input "t0" to a total, which it gives as "t2".
inline std::string tflite_counter() {
  lite::File file;
  lite::Subgraph& graph = file.subgraph();
  const int x = graph.input(lite::f32, {1, 1});
  const int one = graph.floats({1, 1}, {1});
  const int total = graph.tensor(lite::f32);
  graph.add("RNN", {x, one, one, graph.floats({1}, {0}), graph.state({1, 1})}, {total});
  graph.outputs = {total};
  file.sign("count", 0);
  return file.bytes();
}

/// Multiplies by two weights that lie at byte 4 of another file.
inline std::string onnx_with_external(const std::string& location) {
  const auto entry = [](std::string_view key, std::string_view value) {
    return proto_field(13, proto_field(1, key) + proto_field(2, value));
  };
  OnnxTestTensor weights = onnx_header("w", OnnxType::float32, {2});
  weights.message += entry("location", location) + entry("offset", "4") + entry("length", "8") + proto_field(14, 1);
  return OnnxBuilder{}.input("x").initializer(weights).node("Mul", {"x", "w"}, {"y"}).output("y").bytes();
}

}  // namespace fragflow::test
