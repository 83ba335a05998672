#include <flatbuffers/flexbuffers.h>

#include <array>
#include <cmath>

#include "tests/tflite/builder.h"

namespace fragflow::test::lite {
namespace {

Tensor int_list(const Ints& values) { return gpu().tensor({static_cast<int>(values.size())}, values); }

Tensor counting(const Shape& shape) { return reshape(gpu().arange(0, static_cast<double>(shape.elements())), shape); }

std::string detection_options(bool by_class, int classes_of_box) {
  flexbuffers::Builder out;
  out.Map([&] {
    out.Int("num_classes", 2);
    out.Int("max_detections", 3);
    out.Int("max_classes_per_detection", classes_of_box);
    out.Int("detections_per_class", by_class ? 2 : 0);
    out.Bool("use_regular_nms", by_class);
    out.Float("nms_score_threshold", 0.25F);
    out.Float("nms_iou_threshold", 0.5F);
    for (const char* key : {"y_scale", "x_scale", "h_scale", "w_scale"}) out.Float(key, key[0] == 'x' ? 4 : 2);
  });
  out.Finish();
  return raw(out.GetBuffer());
}

}  // namespace

TEST_CASE("TensorFlow Lite's windows list the width first, and its filters their outputs", "[tflite]") {
  const Tensor x = random_floats({1, 5, 6, 2}, 1);
  const Tensor filter = random_floats({2, 3, 2, 4}, 2);
  const Tensor bias = random_floats({4}, 3);
  const Tensor y = conv2d(x, filter, {.strides = {1, 2}, .pad = Padding::same()});
  const Tensor stored = transpose(filter, {3, 0, 1, 2});
  CHECK(matches(run_op("CONV_2D", {x, stored, bias}, {Kind::conv_2d, {{1, 2}, {2, 1}, {3, 1}}})[0],
                Array{relu(y + bias)}));
  CHECK(matches(run_op("DEPTHWISE_CONV_2D", {x, reshape(filter, {1, 2, 3, 8})},
                       {Kind::depthwise_conv_2d, {{0, 1}, {1, 1}, {2, 1}, {5, 2}}})[0],
                Array{depthwise_conv2d(x, filter, {.dilations = {1, 2}})}));
  CHECK(matches(run_op("TRANSPOSE_CONV", {int_list({1, 5, 6, 2}), transpose(filter, {2, 0, 1, 3}), y},
                       {Kind::transpose_conv, {{1, 2}, {2, 1}}})[0],
                Array{conv2d_transpose(y, filter, x.shape(), {.strides = {1, 2}, .pad = Padding::same()})}));
  CHECK(matches(run_op("MAX_POOL_2D", {counting({1, 2, 4, 1})},
                       {Kind::pool_2d, {{0, 1}, {1, 2}, {2, 1}, {3, 2}, {4, 1}, {5, 3}}})[0],
                {1, 2, 2, 1}, {1, 3, 5, 6}));
}

TEST_CASE("MediaPipe's transposed convolution sizes its output from its input", "[tflite]") {
  const Tensors inputs{gpu().tensor({1, 1, 3, 1}, {1.0F, 10.0F, 100.0F}), counting({1, 1, 3, 1}) + 1, gpu().ones({1})};
  const auto run = [&](int padding) {
    return run_op("Convolution2DTransposeBias", inputs, {}, {f32}, raw<int>({padding, 2, 1}))[0];
  };
  CHECK(matches(run(2), {1, 1, 7, 1}, {2, 3, 14, 21, 131, 201, 301}));
  CHECK(matches(run(1), {1, 1, 5, 1}, {3, 14, 21, 131, 201}));
}

TEST_CASE("TensorFlow Lite's shaping ops differ from TensorFlow's where they should", "[tflite]") {
  const Tensor x = counting({2, 4});
  CHECK(run_op("RESHAPE", {x}, {Kind::reshape, {{0, Ints{-1, 2}}}})[0].shape() == Shape{4, 2});
  CHECK(run_op("TRANSPOSE", {x, int_list({-1, 0})})[0].shape() == Shape{4, 2});
  CHECK(matches(run_op("SUM", {x, int_list({1, -1})})[0], {2}, {6, 22}));
  CHECK(matches(run_op("STRIDED_SLICE", {x, int_list({0, -3}), int_list({0, 3}), int_list({1, 1})},
                       {Kind::strided_slice, {{2, 1}, {5, 1}}})[0],
                {2, 3}, {1, 2, 3, 5, 6, 7}));
  CHECK(matches(run_op("DYNAMIC_UPDATE_SLICE", {x, gpu().tensor({1, 2}, {-1.0F, -2.0F}), int_list({-5, 3})})[0], {2, 4},
                {0, 1, -1, -2, 4, 5, 6, 7}));
  CHECK(matches(run_op("REVERSE_SEQUENCE", {counting({3, 2}), int_list({3, 2})}, {Kind::reverse_sequence, {{1, 1}}})[0],
                {3, 2}, {4, 3, 2, 1, 0, 5}));
  CHECK(matches(run_op("UNSORTED_SEGMENT_PROD", {counting({6}) + 1, int_list({2, 0, 2, -1, 2, 0}), gpu().scalar(4)})[0],
                {4}, {12, 1, 15, 1}));
  CHECK(matches(run_op("UNSORTED_SEGMENT_PROD", {counting({3, 2}), int_list({1, 7, 1}), gpu().scalar(2)})[0], {2, 2},
                {1, 1, 0, 5}));
  CHECK(matches(run_op("UNSORTED_SEGMENT_PROD", {counting({0}), int_list({}), gpu().scalar(2)})[0], {2}, {1, 1}));
}

TEST_CASE("TensorFlow Lite's integers keep to their types", "[tflite]") {
  CHECK(matches(run_op("CAST", {int_list({200, -1})}, {}, {i8})[0], {2}, {-56, -1}));
  CHECK(matches(run_op("BITCAST", {gpu().tensor({1}, {-1.5F})}, {}, {u8})[0], {1, 4}, {0, 0, 0xc0, 0xbf}));
  File file;
  Subgraph& g = file.subgraph();
  const int bytes = g.input(i8, {4});
  g.outputs = {g.op("BITCAST", {bytes}), g.op("ADD", {bytes, bytes}, {}, i8),
               g.op("CAST", {g.input(u8, {1}, {levels({0.1F}, {7})})})};
  const Tensors results = file.model().run(Tensors{int_list({0, 0, -64, -65}), int_list({201})});
  CHECK(results[0].item() == -1.5F);
  CHECK(matches(results[1], {4}, {0, 0, -128, 126}));
  CHECK(matches(results[2], {1}, {201}));
}

TEST_CASE("TensorFlow Lite's LSTM follows its definition, from one run to the next", "[tflite]") {
  constexpr int kCells = 3;
  const bool is_coupled = GENERATE(false, true);
  const Tensor x = random_floats({2, 4, 2}, 1);
  File file;
  Subgraph& g = file.subgraph();
  Tensors w(24);
  Ints operands(24, -1);
  operands[0] = g.input(f32, x.shape().dims());
  // The coupled one has all the options: peepholes, a projection and norms.
  const int width = is_coupled ? 2 : kCells;
  for (const int i : is_coupled ? Ints{2, 3, 4, 6, 7, 8, 10, 11, 13, 14, 15, 16, 17, 21, 22, 23}
                                : Ints{1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 14, 15}) {
    w[i] = random_floats(i < 5     ? Shape{kCells, 2}
                         : i < 9   ? Shape{kCells, width}
                         : i == 16 ? Shape{2, kCells}
                                   : Shape{i == 17 ? 2 : kCells},
                         i + 1);
    operands[i] = g.weight(w[i]);
  }
  operands[18] = g.state({2, width});
  operands[19] = g.state({2, kCells});
  g.outputs = {
      g.op("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, {Kind::unidirectional_lstm, {{0, 4}, {1, 0.5F}, {2, 0.4F}}})};
  const Model model = file.model();

  Tensor h = gpu().zeros({2, width});
  Tensor cell = gpu().zeros({2, kCells});
  for (int run = 0; run < 2; ++run) {
    Tensors expected;
    for (const Tensor& item : unstack(x, 1)) {
      const auto gate = [&](int k, int peephole) {
        Tensor z = matmul(item, w[1 + k], {.transpose_b = true}) + matmul(h, w[5 + k], {.transpose_b = true});
        if (w[peephole].defined()) z = z + w[peephole] * cell;
        if (is_coupled) z = (z - mean(z, 1, true)) / sqrt(moments(z, 1, true).variance + 1e-8) * w[20 + k];
        return z + w[12 + k];
      };
      const Tensor kept = sigmoid(gate(1, 10));
      cell = clip(kept * cell + (is_coupled ? 1 - kept : sigmoid(gate(0, 9))) * tanh(gate(2, 0)), -0.5, 0.5);
      h = sigmoid(gate(3, 11)) * tanh(cell);
      if (is_coupled) h = clip(matmul(h, w[16], {.transpose_b = true}) + w[17], -0.4, 0.4);
      expected.push_back(h);
    }
    CHECK(matches(model(x), Array{stack(expected, 1)}));
  }
}

TEST_CASE("TensorFlow Lite's bidirectional LSTM is two LSTMs, one on reversed steps", "[tflite]") {
  File file;
  Subgraph& g = file.subgraph();
  const int x = g.input(f32, {4, 2, 2});
  const auto reversed = [&](int steps) { return g.op("REVERSE_V2", {steps, g.ints({0})}); };
  Ints both{x};
  Ints halves;
  for (const int input : {x, reversed(x)}) {
    Ints one(20, -1);
    one[0] = input;
    for (const int i : {1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 14, 15}) {
      one[i] = g.weight(random_floats(i < 5 ? Shape{3, 2} : i < 9 ? Shape{3, 3} : Shape{3}, g.tensors.size()));
    }
    for (const int i : {18, 19}) one[i] = g.state({2, 3});
    both.insert(both.end(), one.begin() + 1, one.begin() + 18);
    halves.push_back(g.op("UNIDIRECTIONAL_SEQUENCE_LSTM", one, {Kind::unidirectional_lstm, {{0, 4}, {3, 1}}}));
  }
  for (int i = 0; i < 4; ++i) both.push_back(g.state({2, 3}));
  both.resize(48, -1);
  g.outputs = {g.tensor(f32), g.tensor(f32), halves[0], reversed(halves[1])};
  g.add("BIDIRECTIONAL_SEQUENCE_LSTM", both, {g.outputs[0], g.outputs[1]}, {Kind::bidirectional_lstm, {{0, 4}}});
  const Tensors results = file.model().run(Tensors{random_floats({4, 2, 2}, 1)});
  CHECK(matches(results[0], Array{results[2]}));
  CHECK(matches(results[1], Array{results[3]}));
}

TEST_CASE("TensorFlow Lite's own maths follows its definitions", "[tflite]") {
  const Tensor x = gpu().tensor({2, 2}, Floats{3, 4, 0, 0});
  CHECK(matches(run_op("L2_NORMALIZATION", {x})[0], {2, 2}, {0.6, 0.8, 0, 0}));
  CHECK(matches(run_op("SOFTMAX", {x}, {Kind::softmax, {{0, std::log(3.0F)}}})[0], {2, 2}, {0.25, 0.75, 0.5, 0.5}));
  CHECK(matches(run_op("L2_POOL_2D", {reshape(x, {1, 2, 2, 1})}, {Kind::pool_2d, {{1, 2}, {2, 2}, {3, 2}, {4, 2}}})[0],
                {1, 1, 1, 1}, {2.5}));
  CHECK(matches(real(run_op("RFFT2D", {counting({3, 2}), int_list({2, 2})}, {}, {c64})[0]), {2, 2}, {6, -2, -4, 0}));
  CHECK(matches(run_op("FULLY_CONNECTED", {counting({1, 4}), x})[0], {2, 2}, {4, 0, 18, 0}));
  CHECK(run_op("FULLY_CONNECTED", {counting({1, 2, 2}), x}, {Kind::fully_connected, {{2, 1}}})[0].shape() ==
        Shape{1, 2, 2});
}

TEST_CASE("TensorFlow Lite's RNN and SVDF remember earlier runs", "[tflite]") {
  File file;
  Subgraph& g = file.subgraph();
  const int x = g.input(f32, {1, 1});
  const int bias = g.floats({1}, {1});
  g.outputs = {g.op("RNN", {x, g.floats({1, 1}, {2}), g.floats({1, 1}, {10}), bias, g.state({1, 1})}),
               g.op("SVDF", {x, g.floats({2, 1}, {1, 2}), g.floats({2, 2}, {100, 1, 1000, 10}), bias, g.state({1, 4})},
                    {Kind::svdf, {{0, 2}}})};
  const Model model = file.model();
  model.run(Tensors{gpu().ones({1, 1})});
  const Tensors second = model.run(Tensors{gpu().full({1, 1}, 2)});
  CHECK(second[0].item() == 35);
  CHECK(second[1].item() == 100 + 2 + 2000 + 40 + 1);
}

TEST_CASE("TensorFlow Lite's suppression drops a box at the threshold, and pads", "[tflite]") {
  const Tensor boxes = gpu().tensor({3, 4}, Floats{0, 0, 1, 2, 0, 0, 1, 1, 0, 1.5F, 1, 2});
  const Tensors inputs{boxes,
                       gpu().tensor({3}, Floats{0.9F, 0.8F, 0.7F}),
                       gpu().scalar(3),
                       gpu().scalar(0.5F),
                       gpu().scalar(0.0F),
                       gpu().scalar(0.5F)};
  const Tensors soft = run_op("NON_MAX_SUPPRESSION_V5", inputs, {}, {i32, f32, i32});
  CHECK(matches(soft[0], {3}, {0, 2, 0}));
  CHECK(matches(soft[1], {3}, {0.9, 0.7 * std::exp(-1.0 / 16), 0}));
  CHECK(soft[2].item<int>() == 2);
}

TEST_CASE("TensorFlow Lite's detection op decodes and picks boxes", "[tflite]") {
  // The first two boxes coincide. The first column of the scores is the background.
  const Tensors inputs{gpu().tensor({1, 3, 4}, Floats{0, 0, 0, 0, 0, 0, 0, 0, 2, 2, 2 * std::log(2.0F), 0}),
                       gpu().tensor({1, 3, 3}, Floats{1, 0.9F, 0, 1, 0, 0.8F, 1, 0.1F, 0.25F}),
                       gpu().tensor({3, 4}, Floats{1, 1, 2, 2, 1, 1, 2, 2, 10, 20, 2, 4})};
  const auto detect = [&](const std::string& options) {
    return run_op("TFLite_Detection_PostProcess", inputs, {}, {f32, f32, f32, f32}, options);
  };
  const std::int64_t readbacks = gpu().statistics().readbacks;
  const Tensors fast = detect(detection_options(false, 1));
  detect(detection_options(true, 1));
  CHECK(gpu().statistics().readbacks == readbacks);
  CHECK(matches(fast[0], {1, 3, 4}, {0, 0, 2, 2, 10, 20, 14, 24, 0, 0, 0, 0}));
  CHECK(matches(fast[1], {1, 3}, {0, 1, 0}));
  CHECK(matches(fast[2], {1, 3}, {0.9, 0.25, 0}));
  CHECK(matches(fast[3], {1}, {2}));
  CHECK(matches(detect(detection_options(true, 1))[2], {1, 3}, {0.9, 0.8, 0.25}));
  CHECK(matches(detect(detection_options(false, 2))[1], {1, 6}, {0, 1, 1, 0, 0, 0}));
  CHECK(refuses([&] { detect("no map"); }, {"FlexBuffers"}));
}

}  // namespace fragflow::test::lite
