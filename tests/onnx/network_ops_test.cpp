#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fragflow/fragflow.h"
#include "tests/onnx/builder.h"

// The ops that networks are made of. The known values are ONNX Runtime's, or for opset 27 those of ONNX's reference.

namespace fragflow::test::onnx_network {
namespace {

using Ints = std::vector<int>;
using Floats = std::vector<float>;

/// An input: absent, given, or `sin(1.3 (i + 1)^2 + position)`, where `position` is its place among the inputs.
struct Input {
  std::optional<Shape> wave{};
  Tensor given{};
};

Input wave(const Shape& shape) { return {shape}; }
Input floats(const Shape& shape, const Floats& values) { return {.given = gpu().tensor(shape, values)}; }
Input ints(const Shape& shape, const Ints& values) { return {.given = gpu().tensor(shape, values)}; }

Tensors tensors_of(const std::vector<Input>& inputs) {
  Tensors tensors;
  for (const Input& input : inputs) {
    Floats values;
    for (int i = 1; input.wave && i <= input.wave->elements(); ++i) {
      values.push_back(static_cast<float>(std::sin(1.3 * i * i + static_cast<double>(tensors.size()))));
    }
    tensors.push_back(input.wave ? gpu().tensor(*input.wave, values) : input.given);
  }
  return tensors;
}

void check_op(std::string_view op, int opset, const std::vector<Input>& inputs, const OnnxTestAttrs& attrs,
              const std::vector<std::pair<Shape, std::vector<double>>>& expected) {
  CAPTURE(op, opset);
  const Tensors outputs = run_onnx(op, tensors_of(inputs), attrs, {opset, static_cast<int>(expected.size())});
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CHECK(matches(outputs.at(i), expected[i].first, expected[i].second, {.rtol = 1e-3, .atol = 2e-5}));
  }
}

TEST_CASE("ONNX's convolutions and products give known values", "[onnx][network]") {
  check_op("Conv", 11, {wave({1, 2, 5}), wave({2, 1, 2}), wave({2})},
           {{"group", 2}, {"strides", Ints{2}}, {"auto_pad", "SAME_LOWER"}},
           {{{1, 2, 3}, {-0.2378, -0.7532, 0.4614, 0.8541, 1.085, 0.4839}}});
  check_op("Conv", 11, {wave({1, 2, 3, 4}), wave({1, 2, 2, 2})},
           {{"pads", Ints{1, 0, 0, 1}}, {"dilations", Ints{2, 1}}, {"strides", Ints{1, 2}}},
           {{{1, 1, 2, 2}, {-0.6097, -1.183, 1.908, -0.1424}}});
  check_op("Conv", 11, {wave({1, 1, 2, 3, 2}), wave({2, 1, 2, 2, 2})}, {},
           {{{1, 2, 1, 2, 1}, {-0.5905, -1.107, -0.8633, -0.3431}}});
  check_op("ConvTranspose", 11, {wave({1, 2, 2}), wave({2, 1, 2}), wave({2})},
           {{"group", 2}, {"strides", Ints{2}}, {"pads", Ints{1, 0}}, {"output_padding", Ints{1}}},
           {{{1, 2, 4}, {-0.2378, -0.8165, -0.08434, -0.1577, 0.6489, 0.9174, 0.9701, 0.7937}}});
  check_op("ConvTranspose", 11, {wave({1, 2, 1, 2}), wave({2, 1, 2, 3})},
           {{"strides", Ints{1, 2}}, {"output_shape", Ints{2, 4}}},
           {{{1, 1, 2, 4}, {-0.5247, 0.7324, 0.6153, -0.5745, 0.1237, -1.303, 0.1027, 0.2823}}});
  check_op("DeformConv", 19,
           {wave({1, 2, 2, 3}), wave({2, 1, 2, 2}), wave({1, 16, 1, 2}), wave({2}), wave({1, 8, 1, 2})},
           {{"group", 2}, {"offset_group", 2}}, {{{1, 2, 1, 2}, {-0.6078, -0.7451, 0.6048, 1.019}}});
  check_op("Col2Im", 18, {wave({1, 4, 2}), ints({2}, {2, 3}), ints({2}, {2, 2})}, {},
           {{{1, 1, 2, 3}, {0.9636, -1.645, 0.9288, 0.8839, 1.081, 0.9986}}});
  check_op("Gemm", 7, {wave({3, 2}), wave({2, 3}), wave({2})},
           {{"transA", 1}, {"transB", 1}, {"alpha", 0.5}, {"beta", 2.0}}, {{{2, 2}, {0.1343, 1.07, -0.6623, 1.808}}});
  check_op("MatMul", 9, {wave({3}), wave({2, 3, 2})}, {}, {{{2, 2}, {-0.06297, 0.2289, 0.6401, 1.501}}});
  check_op("MatMul", 9, {wave({3}), wave({3})}, {}, {{{}, {0.6904}}});
  check_op("Einsum", 12, {wave({2, 3}), wave({2, 3})}, {{"equation", "...i, ...i -> ..."}}, {{{2}, {0.6904, 0.7473}}});
}

TEST_CASE("ONNX's pools give known values", "[onnx][network]") {
  check_op("MaxPool", 8, {wave({1, 2, 5})},
           {{"kernel_shape", Ints{2}}, {"strides", Ints{2}}, {"auto_pad", "SAME_UPPER"}},
           {{{1, 2, 3}, {0.9636, 0.9288, 0.8839, 0.7631, 0.9986, -0.9301}}});
  check_op("MaxPool", 12, {wave({1, 2, 3, 4})},
           {{"kernel_shape", Ints{2, 2}}, {"dilations", Ints{2, 1}}, {"strides", Ints{1, 2}}, {"storage_order", 1}},
           {{{1, 2, 1, 2}, {0.9636, 0.9288, 0.9992, 0.8916}}, {{1, 2, 1, 2}, {0, 9, 14, 23}}});
  check_op("MaxPool", 12, {wave({1, 1, 2, 4})},
           {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 3}}, {"pads", Ints{0, 1, 0, 1}}, {"ceil_mode", 1}},
           {{{1, 1, 1, 2}, {0.9636, 0.9986}}, {{1, 1, 1, 2}, {0, 7}}});
  check_op("AveragePool", 19, {wave({1, 1, 2, 4})},
           {{"kernel_shape", Ints{2, 3}},
            {"strides", Ints{1, 2}},
            {"pads", Ints{0, 1, 0, 1}},
            {"ceil_mode", 1},
            {"count_include_pad", 1}},
           {{{1, 1, 1, 3}, {0.2137, 0.2272, 0.4819}}});
  check_op("AveragePool", 19, {wave({1, 1, 5})},
           {{"kernel_shape", Ints{2}}, {"dilations", Ints{2}}, {"pads", Ints{1, 1}}},
           {{{1, 1, 5}, {-0.8835, 0.1008, 0.02267, 0.06094, 0.9288}}});
  check_op("LpPool", 18, {wave({1, 1, 5})}, {{"kernel_shape", Ints{3}}, {"strides", Ints{2}}, {"p", 3}},
           {{{1, 1, 2}, {1.265, 1.246}}});
  check_op("GlobalAveragePool", 7, {wave({1, 2, 2, 3})}, {}, {{{1, 2, 1, 1}, {0.2415, -0.1518}}});
  check_op("MaxUnpool", 11, {wave({1, 1, 2}), ints({1, 1, 2}, {1, 2})},
           {{"kernel_shape", Ints{2}}, {"strides", Ints{2}}}, {{{1, 1, 4}, {0, 0.9636, -0.8835, 0}}});
}

TEST_CASE("ONNX's normalisations give known values", "[onnx][network]") {
  check_op("Softmax", 11, {wave({1, 2, 3})}, {}, {{{1, 2, 3}, {0.2667, 0.04206, 0.04749, 0.2576, 0.2463, 0.1399}}});
  check_op("LogSoftmax", 13, {wave({1, 2, 3})}, {{"axis", 1}},
           {{{1, 2, 3}, {-0.6759, -1.925, -1.373, -0.7107, -0.1577, -0.2923}}});
  check_op("Hardmax", 11, {wave({1, 2, 3})}, {}, {{{1, 2, 3}, {1, 0, 0, 0, 0, 0}}});
  check_op("BatchNormalization", 9, {wave({1, 2, 3}), wave({2}), wave({2}), wave({2}), floats({2}, {0.5, 2})}, {},
           {{{1, 2, 3}, {1.825, -0.1232, 0.004851, 0.7944, 0.797, 0.8302}}});
  check_op(
      "BatchNormalization", 15, {wave({3, 2}), wave({2}), wave({2}), wave({2}), floats({2}, {0.5, 2})},
      {{"training_mode", 1}},
      {{{3, 2}, {0.4065, 0.9045, -1.211, 0.7045, 0.3317, 0.7719}}, {{2}, {-0.7884, 0.8588}}, {{2}, {0.5133, 1.857}}});
  check_op("InstanceNormalization", 7, {wave({1, 2, 3}), wave({2}), wave({2})}, {},
           {{{1, 2, 3}, {0.895, -0.7378, -0.6304, 0.7283, 0.7418, 0.9109}}});
  check_op("GroupNormalization", 21, {wave({1, 4, 2}), wave({4}), wave({4})}, {{"num_groups", 2}},
           {{{1, 4, 2}, {0.6016, -0.9536, 0.871, 0.7123, 0.9798, 0.6876, -0.7072, -0.5337}}});
  check_op(
      "LayerNormalization", 17, {wave({1, 2, 3}), wave({3})}, {{"axis", 1}},
      {{{1, 2, 3}, {0.6871, 0.1193, -0.1706, 0.654, -0.06811, 0.01305}}, {{1, 1, 1}, {0.2415}}, {{1, 1, 1}, {1.276}}});
  check_op("RMSNormalization", 23, {wave({2, 3}), wave({3})}, {},
           {{{2, 3}, {0.8225, 0.08403, -0.1162, 0.9081, -0.09629, 0.05559}}});
  check_op("LpNormalization", 7, {wave({2, 3})}, {{"p", 1}, {"axis", 0}},
           {{{2, 3}, {0.5092, -0.4999, -0.7054, 0.4908, 0.5001, 0.2946}}});
  check_op("MeanVarianceNormalization", 13, {wave({2, 3})}, {{"axes", Ints{1}}},
           {{{2, 3}, {1.412, -0.7779, -0.6339, 0.7864, 0.6247, -1.411}}});
  check_op("LRN", 13, {wave({1, 4, 1, 1})}, {{"size", 3}, {"alpha", 2.0}},
           {{{1, 4, 1, 1}, {0.5447, -0.4409, -0.3853, 0.5602}}});
}

TEST_CASE("ONNX's image ops give known values", "[onnx][network]") {
  check_op("Upsample", 7, {wave({1, 1, 1, 3})}, {{"mode", "linear"}, {"scales", Floats{1, 1, 1, 2}}},
           {{{1, 1, 1, 6}, {0.9636, 0.04005, -0.8835, -0.8227, -0.762, -0.762}}});
  check_op("Resize", 10, {wave({1, 1, 1, 5}), floats({4}, {1, 1, 2, 0.7})}, {},
           {{{1, 1, 2, 3}, {0.9636, -0.762, 0.9288, 0.9636, -0.762, 0.9288}}});
  check_op("Resize", 11, {wave({1, 1, 2, 2}), floats({0}, {}), floats({0}, {}), ints({4}, {1, 1, 2, 3})},
           {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}},
           {{{1, 1, 2, 3}, {0.9636, 0.04005, -0.8835, -0.762, 0.08341, 0.9288}}});
  check_op("Resize", 13, {wave({1, 1, 1, 4}), {}, floats({4}, {1, 1, 1, 1.7})}, {{"mode", "linear"}},
           {{{1, 1, 1, 6}, {0.9636, 0.2573, -0.8291, -0.8156, -0.5133, 0.4812}}});
  check_op("Resize", 13, {wave({1, 1, 1, 4}), {}, {}, ints({4}, {1, 1, 1, 6})},
           {{"mode", "cubic"}, {"exclude_outside", 1}},
           {{{1, 1, 1, 6}, {1.151, 0.1088, -1.056, -0.9583, 0.1663, 1.1}}});
  check_op("Resize", 13, {wave({1, 4}), floats({4}, {0, 0.25, 1, 1.25}), {}, ints({2}, {1, 3})},
           {{"mode", "linear"}, {"coordinate_transformation_mode", "tf_crop_and_resize"}, {"extrapolation_value", 9.0}},
           {{{1, 3}, {-0.4217, -0.3393, 9}}});
  check_op("Resize", 18, {wave({1, 1, 3, 9}), {}, {}, ints({2}, {3, 3})},
           {{"mode", "linear"}, {"antialias", 1}, {"axes", Ints{3, 2}}, {"keep_aspect_ratio_policy", "not_larger"}},
           {{{1, 1, 1, 3}, {-0.2832, 0.2996, -0.1198}}});
  check_op("GridSample", 16, {wave({1, 2, 2, 3}), wave({1, 1, 3, 2})}, {},
           {{{1, 2, 1, 3}, {-0.2747, 0.2655, -0.4618, -0.8668, 0.1738, -0.6051}}});
  check_op("GridSample", 20, {wave({1, 1, 2, 3}), floats({1, 1, 2, 2}, {-2.5, 0.25, 0.5, 1.75})},
           {{"mode", "cubic"}, {"padding_mode", "reflection"}, {"align_corners", 1}},
           {{{1, 1, 1, 2}, {0.06026, 0.06026}}});
  check_op("AffineGrid", 20, {wave({1, 2, 3}), ints({4}, {1, 1, 2, 2})}, {},
           {{{1, 2, 2, 2}, {-0.802, -0.5881, 0.1615, 0.3407, -1.685, 0.2958, -0.7219, 1.225}}});
  check_op("RoiAlign", 10, {wave({2, 1, 4, 5}), floats({2, 4}, {0, 0, 4, 3, 1, 1, 2, 7}), ints({2}, {1, 0})},
           {{"output_width", 2}}, {{{2, 1, 1, 2}, {-0.05347, 0.432, -0.2267, -0.005974}}});
  check_op("RoiAlign", 16, {wave({1, 1, 4, 5}), floats({1, 4}, {0, 0, 4, 3}), ints({1}, {0})},
           {{"output_height", 2}, {"mode", "max"}, {"sampling_ratio", 2}}, {{{1, 1, 2, 1}, {0.4818, 0.3121}}});
  check_op(
      "NonMaxSuppression", 11,
      {floats({1, 3, 4}, {0, 0, 2, 2, 0.25, 0, 2, 2, 5, 5, 1, 1}), wave({1, 2, 3}), ints({1}, {3}), floats({1}, {0.5})},
      {{"center_point_box", 1}}, {{{4, 3}, {0, 0, 0, 0, 0, 2, 0, 1, 1, 0, 1, 2}}});
}

TEST_CASE("ONNX's recurrent ops give known values", "[onnx][network]") {
  check_op("RNN", 7, {wave({2, 1, 2}), wave({1, 2, 2}), wave({1, 2, 2})},
           {{"hidden_size", 2},
            {"direction", "reverse"},
            {"activations", OnnxNames{"LeakyRelu"}},
            {"activation_alpha", Floats{0.5}}},
           {{{2, 1, 1, 2}, {0.9023, -0.193, -0.3227, 0.07494}}, {{1, 1, 2}, {0.9023, -0.193}}});
  check_op("GRU", 7, {wave({1, 1, 2}), wave({1, 6, 2}), wave({1, 6, 2}), wave({1, 12}), {}, wave({1, 1, 2})},
           {{"hidden_size", 2}}, {{{1, 1, 1, 2}, {-0.4558, -0.0771}}, {{1, 1, 2}, {-0.4558, -0.0771}}});
  check_op("GRU", 14, {wave({3, 1, 2}), wave({1, 6, 2}), wave({1, 6, 2}), wave({1, 12})},
           {{"hidden_size", 2}, {"linear_before_reset", 1}, {"clip", 0.75}},
           {{{3, 1, 1, 2}, {-0.374, 0.3303, -0.5514, -0.2805, -0.6083, 0.137}}, {{1, 1, 2}, {-0.6083, 0.137}}});
  check_op("LSTM", 14,
           {wave({2, 2, 2}), wave({2, 4, 2}), wave({2, 4, 1}), wave({2, 8}), ints({2}, {2, 1}), wave({2, 2, 1}),
            wave({2, 2, 1}), wave({2, 3})},
           {{"hidden_size", 1}, {"direction", "bidirectional"}},
           {{{2, 2, 2, 1}, {0.1565, -0.1077, -0.2414, 0.4503, -0.02662, 0, -0.1471, 0}},
            {{2, 2, 1}, {-0.02662, -0.1077, -0.2414, 0.4503}},
            {{2, 2, 1}, {-0.0385, -0.2095, -0.278, 0.9746}}});
}

TEST_CASE("ONNX's attention ops give known values", "[onnx][network]") {
  check_op("Attention", 23,
           {wave({1, 2, 4}), wave({1, 2, 2}), wave({1, 2, 1}), wave({2, 3}), wave({1, 1, 1, 2}), wave({1, 1, 1, 1})},
           {{"q_num_heads", 2}, {"kv_num_heads", 1}, {"is_causal", 1}},
           {{{1, 2, 2}, {-0.1504, -0.1038, 0.2829, 0.3117}},
            {{1, 1, 3, 2}, {-0.8323, 0.2229, 0.7457, -0.08309, 0.1332, 0.19}},
            {{1, 1, 3, 1}, {0.01681, -0.1577, 0.7937}}});
  check_op("RotaryEmbedding", 23, {wave({1, 1, 2, 4}), wave({3, 1}), wave({3, 1}), ints({1, 2}, {2, 0})},
           {{"interleaved", 1}, {"rotary_embedding_dim", 2}},
           {{{1, 1, 2, 4}, {0.9287, 0.7552, -0.762, 0.9288, 0.7093, 0.0979, 0.7631, 0.9986}}});
  check_op("LinearAttention", 27,
           {wave({1, 2, 4}), wave({1, 2, 2}), wave({1, 2, 1}), {}, wave({1, 2, 1}), wave({1, 2, 1})},
           {{"q_num_heads", 2}, {"kv_num_heads", 1}},
           {{{1, 2, 2}, {-0.001485, 0.00121, -0.07151, -0.1156}}, {{1, 1, 2, 1}, {-0.0765, -0.1053}}});
  check_op("CausalConvWithState", 27, {wave({1, 2, 2}), wave({2, 1, 2}), wave({2}), wave({1, 2, 1})},
           {{"activation", "silu"}}, {{{1, 2, 2}, {-0.2623, 0.4144, 0.5299, 0.6119}}, {{1, 2, 1}, {-0.8835, 0.9288}}});
}

TEST_CASE("ONNX's signal ops and losses give known values", "[onnx][network]") {
  check_op("DFT", 17, {wave({1, 3, 1}), ints({}, {4})}, {{"onesided", 1}},
           {{{1, 3, 2}, {-0.6819, 0, 1.726, 0.8835, 1.085, 0}}});
  check_op("DFT", 20, {wave({2, 2, 2}), {}, ints({}, {0})}, {{"inverse", 1}},
           {{{2, 2, 2}, {0.9237, -0.2826, 0.0005746, 0.9637, 0.03984, -0.6009, -0.7626, -0.03492}}});
  check_op("STFT", 17, {wave({1, 7, 1}), ints({}, {3}), wave({4})}, {},
           {{{1, 2, 3, 2}, {-2.215, 0, 0.5383, 0.02919, 0.5308, 0, 0.2912, 0, -0.4348, -1.254, -0.007564, 0}}});
  check_op("BlackmanWindow", 17, {ints({}, {5})}, {{"periodic", 0}}, {{{5}, {0, 0.34, 1, 0.34, 0}}});
  check_op("MelWeightMatrix", 17, {ints({}, {2}), ints({}, {12}), ints({}, {1000}), floats({}, {0}), floats({}, {500})},
           {}, {{{7, 2}, {0, 0, 1, 0, 0, 1, 0, 0.5, 0, 0, 0, 0, 0, 0}}});
  check_op("NegativeLogLikelihoodLoss", 13, {wave({3, 2}), ints({3}, {1, 0, 7}), floats({2}, {0.5, 2})},
           {{"ignore_index", 7}}, {{{}, {0.8592}}});
  check_op("SoftmaxCrossEntropyLoss", 13, {wave({1, 2, 2}), ints({1, 2}, {1, 0})}, {{"reduction", "none"}},
           {{{1, 2}, {1.889, 1.963}}, {{1, 2, 2}, {-0.1639, -1.963, -1.889, -0.1512}}});
}

TEST_CASE("ONNX's network ops honour what ONNX Runtime refuses", "[onnx][network]") {
  // More output padding than the stride.
  check_op("ConvTranspose", 11, {floats({1, 1, 2}, {1, 2}), floats({1, 1, 2}, {3, 4}), floats({1}, {10})},
           {{"dilations", Ints{2}}, {"output_padding", Ints{1}}}, {{{1, 1, 5}, {13, 16, 14, 18, 10}}});
  // An even window has its odd channel after the centre.
  check_op("LRN", 13, {floats({1, 2}, {1, 2})}, {{"size", 2}, {"alpha", 2.0}, {"beta", 1.0}},
           {{{1, 2}, {1.0 / 6, 2.0 / 5}}});
  // Opset 18 has a scale and a bias for each group.
  check_op("GroupNormalization", 18, {floats({1, 4}, {1, 3, 8, 4}), floats({2}, {2, 3}), floats({2}, {0, 10})},
           {{"num_groups", 2}}, {{{1, 4}, {-2, 2, 13, 7}}});
  // No steps leave the state as it was.
  check_op("RNN", 14, {wave({0, 1, 1}), wave({1, 1, 1}), wave({1, 1, 1}), {}, {}, floats({1, 1, 1}, {5})}, {},
           {{{0, 1, 1, 1}, {}}, {{1, 1, 1}, {5}}});
}

TEST_CASE("ONNX's network ops refuse what does not fit", "[onnx][network]") {
  const auto check = [](std::string_view op, const std::vector<Input>& inputs, const OnnxTestAttrs& attrs,
                        const std::string& fragment) {
    CHECK(refuses([&] { run_onnx(op, tensors_of(inputs), attrs); }, {std::string{op}, fragment}));
  };
  const Input image = wave({1, 4, 3, 3});
  check("Conv", {image, wave({2, 2, 1, 1})}, {}, "X has 4 channels");
  check("Conv", {image, wave({2, 4, 1, 1})}, {{"kernel_shape", Ints{3, 3}}}, "kernel_shape is [3,3]");
  check("ConvTranspose", {image, wave({4, 1, 1, 1})}, {{"strides", Ints{0, 1}}}, "strides");
  check("MaxPool", {image}, {{"kernel_shape", Ints{2}}}, "the window is [2]");
  check("GroupNormalization", {image, wave({4}), wave({4})}, {{"num_groups", 3}}, "num_groups is 3");
  check("Resize", {image}, {}, "none of scales and sizes");
  check("Resize", {image, {}, floats({4}, {1, 1, -1, 1})}, {}, "scales holds -1");
  check("GRU", {wave({1, 1, 2}), wave({1, 4, 2}), wave({1, 6, 2})}, {}, "W has shape [1,4,2]");
}

TEST_CASE("An ONNX block of convolution, normalisation and activation is one draw", "[onnx][network]") {
  OnnxBuilder builder{13};
  builder.input("x").initializer(onnx_floats("w", random_floats({4, 1, 3, 3}, 1)));
  builder.initializer(onnx_floats("v", random_floats({4}, 2, 1, 2))).initializer(onnx_floats("s", {4}, {1, 1, 2, 2}));
  builder.node("Conv", {"x", "w", "v"}, {"a"}, {{"group", 4}})
      .node("BatchNormalization", {"a", "v", "v", "v", "v"}, {"b"});
  builder.node("Relu", {"b"}, {"c"}).node("Resize", {"c", "", "s"}, {"d"}, {{"mode", "linear"}});
  const Model model = builder.node("MaxPool", {"d"}, {"y"}, {{"kernel_shape", Ints{2, 2}}}).output("y").load();
  const Tensor x = random_floats({1, 4, 5, 5}, 3);
  model(x);
  const std::int64_t before = gpu().statistics().draws;
  CHECK(model(x).shape() == Shape{1, 4, 5, 5});
  // The resize and the pool take one each, and so does a transpose at each end.
  CHECK(gpu().statistics().draws - before == 5);
}

TEST_CASE("Gradients pass through ONNX's recurrent and sampling ops", "[onnx][network]") {
  const auto check = [](std::string_view op, const std::vector<Input>& inputs, const OnnxTestAttrs& attrs) {
    OnnxBuilder builder;
    OnnxNames names;
    for (std::size_t i = 0; i < inputs.size(); ++i) builder.input(names.emplace_back("x" + std::to_string(i)));
    const Model model = builder.node(op, names, {"y"}, attrs).output("y").load();
    CAPTURE(op);
    CHECK(check_gradients([&](const Tensors& in) { return model.run(in)[0]; }, tensors_of(inputs), {.samples = 4}));
  };
  check("LSTM", {wave({3, 1, 2}), wave({1, 8, 2}), wave({1, 8, 2}), wave({1, 16})}, {{"direction", "reverse"}});
  check("GridSample", {wave({1, 1, 2, 2}), floats({1, 1, 2, 2}, {0.2F, -0.1F, 0.8F, 0.3F})}, {});
}

}  // namespace
}  // namespace fragflow::test::onnx_network
