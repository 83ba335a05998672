// A program written against release 0.2: it uses every public name that 0.1 lacked, and every option in its order. It
// also opens what 0.2 stored. Later releases must compile and pass it unchanged, so add a new file for new API.
//   fragflow_release_0_2 FOLDER DEVICE EGL_LIBRARY STORED_FILES

#include <fragflow/fragflow.h>

#include <fstream>
#include <iostream>
#include <iterator>

namespace {

using namespace fragflow;
using namespace std::chrono_literals;
using std::filesystem::path;

int failures = 0;

void expect(bool holds, int line) {
  if (holds) return;
  std::cerr << "release_0_2.cpp:" << line << ": the check failed\n";
  ++failures;
}

#define EXPECT(...) expect(static_cast<bool>(__VA_ARGS__), __LINE__)

bool has_values(const Tensor& tensor, const std::vector<float>& values) {
  const Tensor flat = reshape(cast(tensor, DType::float32), {-1});
  const CheckResult result = all_close(flat, tensor.backend().tensor({static_cast<int>(values.size())}, values));
  std::cerr << result.failure;
  return static_cast<bool>(result);
}

bool is_refused(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error&) {
    return true;
  }
  return false;
}

void use_tensors(const Backend& gpu) {
  using namespace indexing;
  static_assert(Uploadable<double> && Uploadable<std::int64_t> && Uploadable<std::uint8_t>);
  const Tensor x = gpu.tensor({2, 3}, {1.0, 2.0, 3.0, 4.0, 5.0, 6.0});
  EXPECT(gpu.tensor({1}, std::vector<std::int64_t>{7}).item<int>() == 7);
  EXPECT(gpu.tensor({1}, std::vector<std::uint8_t>{255}).item<int>() == 255);
  EXPECT(has_values(x[-1], {4, 5, 6}) && has_values(x[gpu.tensor({1}, {0})], {1, 2, 3}));
  EXPECT(has_values(x[{new_axis, ellipsis, Slice{.start = 2, .stop = 0, .step = -2}}], {3, 6}));
  EXPECT(std::holds_alternative<Marker>(Index{Marker::ellipsis}.value()));
  EXPECT(sum(x, -1, {.keep_dims = true}).shape() == Shape{2, 1});
  EXPECT(fragflow::max(x, 0, ReduceOptions{.keep_dims = false}).shape() == Shape{3});

  const Variable total{gpu.scalar(1.0F)};
  ((total += 5) -= 2) *= 3;
  total /= 4;
  EXPECT(total.value().item() == 3);

  gpu.free_idle_textures();
  EXPECT(gpu.statistics().idle_bytes == 0 && !version().empty());
  EXPECT(gpu.profile([&] { exp(x); }).at(0).layer.empty());
}

void use_ops(const Backend& gpu) {
  const Tensor x = gpu.tensor({1, 1, 2, 2}, {3.0F, -3.0F, 1.0F, -1.0F});
  const Conv2DOptions grouped{
      .strides = 1, .pad = Padding::valid(), .dilations = 1, .data_format = DataFormat::channels_last, .groups = 2};
  EXPECT(has_values(conv2d(x, gpu.tensor({1, 1, 1, 2}, {1.0F, 2.0F}), grouped), {3, -6, 1, -2}));
  EXPECT(has_values(rms_norm(x, {}, {.epsilon = 0}), {1, -1, 1, -1}));
  EXPECT(has_values(group_norm(x, 2, {}, {}, {.epsilon = 0}), {1, -1, -1, 1}));
  const AttentionOptions causal{.mask = {}, .is_causal = true, .scale = 0.0F};
  EXPECT(has_values(scaled_dot_product_attention(x, x, x, causal), {3, -3, 2, -2}));
  EXPECT(has_values(huber_loss(1)(gpu.zeros({1, 1}), gpu.full({1, 1}, 3), {}), {2.5F}));

  const Tensor boxes = gpu.tensor({2, 4}, {0.0F, 0.0F, 1.0F, 1.0F, 0.0F, 0.0F, 1.0F, 1.0F});
  const PaddedSuppressionResult kept =
      padded_non_max_suppression(boxes, gpu.tensor({2}, {1.0F, 2.0F}), {.max_output_size = 2});
  EXPECT(has_values(kept.indices, {1, -1}) && has_values(kept.scores, {2, 0}) && has_values(kept.count, {1}));

  constexpr ShaderPiece kTwice = "vec4 twice(vec4 v) { return v + v; }\n";
  const GPGPUProgram program{
      {.name = "Twice",
       .inputs = {{"x", Shape{1, 4}, Access::fours}, {"w", Shape{1, 4}, Access::tiles}},
       .output = {.shape = {1, 4}, .block = 1, .block_wraps = false, .full_precision = false, .span = 1},
       .user_code = "void main() { store(twice(x_texel(x_row(0, 0), 0)) + w_texel(fetchable(0, 1), 0)); }",
       .pieces = {kTwice},
       .unrolled = 1,
       .stage = Stage::fragment}};
  EXPECT(has_values(gpu.run(program, {x, x}), {9, -9, 3, -3}) && kTwice.text()[0] == 'v');
}

void use_frames(const Backend& gpu) {
  const std::vector<std::uint8_t> bytes{10, 20, 0, 30, 40};
  const YuvEncoding encoding{.matrix = YuvMatrix::bt709, .full_range = true};
  const InputFrame frame = InputFrame::upload(gpu, HostPixels{.format = FrameFormat::grey,
                                                              .width = 2,
                                                              .height = 2,
                                                              .planes = {PixelPlane{.bytes = bytes, .stride = 3}},
                                                              .encoding = encoding});
  const FrameRegion whole{.center_x = 1, .center_y = 1, .width = 2, .height = 2, .radians = 0};
  const FrameView view{
      frame,
      FrameViewOptions{
          .size = 2, .region = whole, .flip = false, .quarter_turns = 2, .mirror = false, .fit = FrameFit::cover}};
  const PixelOptions options{.channels = "y",
                             .normalization = InputNormalization{.mean = {10}, .deviation = {10}},
                             .fill = 0,
                             .data_format = DataFormat::channels_first,
                             .dtype = DType::float32,
                             .antialias = false};
  EXPECT(frame.width() == 2 && frame.height() == 2 && has_values(view.pixels(options), {3, 2, 1, 0}));
  EXPECT(has_values(view.points_to_frame(gpu.zeros({1, 2})), {2, 2}));
  EXPECT(has_values(view.boxes_to_frame(gpu.tensor({1, 4}, {0.0F, 0.0F, 1.0F, 1.0F})), {1, 1, 2, 2}));
  EXPECT(has_values(view.mask_to_frame(gpu.tensor({2, 2}, {1.0F, 0.0F, 0.0F, 0.0F})), {0, 0, 0, 1}));

  static_assert(FrameFit::stretch != FrameFit::letterbox && YuvMatrix::bt601 != YuvMatrix::bt709);
  static_assert(FrameFormat::rgb != FrameFormat::bgr && FrameFormat::rgba != FrameFormat::bgra &&
                FrameFormat::nv12 != FrameFormat::i420);
  // Textures need an adopted context.
  const GlTexture texture{.name = 1, .width = 1, .height = 1};
  EXPECT(is_refused([&] { InputFrame::rgb(gpu, texture); }));
  EXPECT(is_refused([&] { InputFrame::nv12(gpu, texture, texture, encoding); }));
  EXPECT(is_refused([&] { InputFrame::i420(gpu, texture, texture, texture, encoding); }));
  EXPECT(is_refused([&] { InputFrame::external(gpu, texture, std::array<float, 16>{}); }));
}

/// Other tests check the modules' values. Tracing them compiles no shader.
void use_modules(const Backend& gpu) {
  const nn::Module net{gpu};
  const nn::NormOptions norm{.epsilon = 1e-5F};
  const nn::ConvModuleOptions<2> same{.strides = 1, .pad = Padding::same(), .dilations = 1, .groups = 1, .bias = true};
  const nn::Embedding embedding{net / "embedding", 5, 4};
  const nn::Conv1D conv1{net / "conv1", 4, 4, 1};
  const nn::Conv2D conv2{net / "conv2", 4, 4, 3, same};
  const nn::Conv2DTranspose transposed{net / "transposed", 4, 4, 3, same};
  const nn::Conv3D conv3{net / "conv3", 4, 4, 1};
  const nn::LayerNorm layer{net / "layer", 4, norm};
  const nn::RMSNorm rms{net / "rms", 4, norm};
  const nn::GroupNorm group{net / "group", 2, 4, norm};
  const nn::BatchNorm batch{net / "batch", 4, nn::BatchNormModuleOptions{.epsilon = 1e-5F, .momentum = 0.9F}};
  const nn::MultiHeadAttention attention{net / "attention", 4, 2, nn::MultiHeadOptions{.bias = true}};
  const nn::LSTM lstm{net / "lstm", 4, 4};
  const nn::GRU gru{net / "gru", 4, 4};
  const auto network = [&](const Tensors& inputs, nn::Mode mode) {
    Tensor x = conv1(embedding(inputs[0]));
    x = squeeze(conv3(expand_dims(transposed(conv2(expand_dims(x, 1))), 1)), {1, 2});
    x = nn::Dropout{.rate = 0.1F}(batch(group(rms(layer(x))), mode), mode);
    const nn::RecurrentResult last = gru(lstm(attention.attend_to(attention(x), x)).outputs);
    return Tensors{last.outputs, last.states[0]};
  };
  const Model model = trace_model(gpu, std::vector<TensorSpec>{{"ids", DType::int32, Shape{2, 3}}}, network);
  EXPECT(model.outputs().at(0).shape == Shape{2, 3, 4} && model.outputs().at(1).shape == Shape{2, 4});
  EXPECT(net.backend() == gpu && net.variables().size() == net.trainable_variables().size() + 2);

  // Checkpoints know the variables by these names.
  const std::pair<Variable, const char*> names[] = {{embedding.table, "embedding/table"},
                                                    {conv2.kernel, "conv2/kernel"},
                                                    {conv2.bias.value(), "conv2/bias"},
                                                    {transposed.kernel, "transposed/kernel"},
                                                    {transposed.bias.value(), "transposed/bias"},
                                                    {layer.scale, "layer/scale"},
                                                    {layer.offset, "layer/offset"},
                                                    {rms.scale, "rms/scale"},
                                                    {group.scale, "group/scale"},
                                                    {group.offset, "group/offset"},
                                                    {batch.scale, "batch/scale"},
                                                    {batch.offset, "batch/offset"},
                                                    {batch.mean, "batch/mean"},
                                                    {batch.variance, "batch/variance"},
                                                    {attention.input.kernel, "attention/input/kernel"},
                                                    {attention.output.bias.value(), "attention/output/bias"},
                                                    {lstm.kernel, "lstm/kernel"},
                                                    {lstm.recurrent_kernel, "lstm/recurrent_kernel"},
                                                    {lstm.bias, "lstm/bias"},
                                                    {gru.kernel, "gru/kernel"},
                                                    {gru.recurrent_kernel, "gru/recurrent_kernel"},
                                                    {gru.bias, "gru/bias"},
                                                    {gru.recurrent_bias, "gru/recurrent_bias"}};
  for (const auto& [variable, name] : names) EXPECT(model.variable(name) == variable);
  EXPECT(gru.place.name() == "gru");
}

/// `(x kernel + offset) * 2`, with a kernel of [3, 4] and an offset of 1. In training it leaves out the factor.
Model traced_line(const Backend& gpu) {
  const nn::Module net{gpu};
  const nn::Dense dense{net / "dense", 2, 1, nn::DenseOptions{.bias = false}};
  dense.kernel.assign(gpu.tensor({2, 1}, {3.0F, 4.0F}));
  const Variable offset = net.variable("offset", gpu.ones({1}));
  return trace_model(gpu, TensorSpec{"x", DType::float32, Shape{-1, 2}}, [&](const Tensor& x, nn::Mode mode) {
    const Tensor y = nn::named(dense(x) + offset, "sum");
    return nn::by_mode(
        mode, [&] { return y * 2; }, [&] { return y; });
  });
}

void use_runs(const Backend& gpu) {
  static_assert(nn::Mode::inference != nn::Mode::training && nn::Mode::training != nn::Mode::either);
  const Model model = traced_line(gpu);
  const Tensor x = gpu.tensor({1, 2}, {1.0F, 10.0F});
  EXPECT(has_values(model.run({x})[0], {88}) && has_values(model(x, {.training = true}), {44}));
  EXPECT(has_values(model(gpu.ones({1, 1}), {.training = false, .outputs = {}, .inputs = {"sum"}}), {2}));
  for (const PendingRun& run : {model.start_preparing({{1, 2}}), model.start({x})}) {
    while (!run.advance(1ms)) gpu.finish();
    EXPECT(run.done() && run.outputs().at(0).shape() == Shape{1, 1});
  }
  model.set_trainable(false);
  model.use_half_weights();
  EXPECT(has_values(model(x), {88}));
}

void use_training(const Backend& gpu, const path& folder) {
  const Model model = traced_line(gpu);
  const Dataset examples = with_sample_weights(
      array_dataset({{{1, 2}, std::vector<float>{0, 0}}}, {{{1, 1}, std::vector<float>{0}}}), {{1}, std::vector{3.0F}});
  EXPECT(has_values(examples.load(gpu, std::vector{0}).weights, {3}));
  const BestEpochOptions best{.patience = 1,
                              .restore = true,
                              .checkpoint = FilePath{folder / "best.safetensors"},
                              .score = "loss",
                              .maximize = false,
                              .min_delta = 100};
  const std::vector<Scores> history = fit(model, examples,
                                          {.losses = {mean_squared_error},
                                           .epochs = 5,
                                           .optimizer = SGD{{.learning_rate = 0.5}},
                                           .progress = nullptr,
                                           .on_epoch = {},
                                           .clip = {.value = 1},
                                           .class_weights = {},
                                           .best = best});
  EXPECT(history.size() == 2 && history[0].at("loss") == 3 && has_values(model.variable("offset"), {0.5F}));

  const Variable w{gpu.scalar(0.0F)};
  const Adam adam{{.learning_rate = 1, .beta1 = 0, .beta2 = 0, .epsilon = 1, .corrects_first = true}};
  adam.clip_and_step({{w, gpu.scalar(5.0F)}}, {.global_norm = 1});
  EXPECT(has_values(w, {-0.5F}) && AdamWOptions{.epsilon = 1, .corrects_first = true}.corrects_first);

  save_image(folder / "photos" / "grey" / "a.bmp", gpu.ones({1, 1}));
  std::ofstream{folder / "photos" / "grey" / "notes.txt"} << "no image";
  int skipped = 0;
  image_folder(folder / "photos",
               {.size = 1, .high = 1, .on_skip = [&](const path&, const std::string&) { ++skipped; }});
  EXPECT(skipped == 1);
}

void use_foreign_models(const Backend& gpu, const path& stored) {
  std::ifstream file{stored / "classifier.onnx", std::ios::binary};
  const std::string bytes{std::istreambuf_iterator<char>{file}, {}};
  const Model onnx = Model::load(gpu, std::as_bytes(std::span{bytes}), LoadModelOptions{.member = "", .files = {}});
  EXPECT(onnx.format() == ModelFormat::onnx);
  EXPECT(has_values(onnx(gpu.zeros({1, 3, 6, 6}), {.outputs = {"pooled"}}), {0.5F, -0.5F}));

  // It reverses the means of the three channels.
  const Model lite = Model::load(gpu, stored / "classifier.tflite");
  const Tensor image = broadcast_to(gpu.tensor({3}, {1.0F, 2.0F, 3.0F}), {1, 2, 2, 3});
  EXPECT(lite.format() == ModelFormat::tflite && lite.signatures().size() == 2);
  EXPECT(has_values(lite.signature("classify")(image), {3, 2, 1}));
  EXPECT(lite.normalization(lite.inputs()[0].name).value().mean == std::vector<float>{100, 50, 0});
  EXPECT(lite.labels(lite.outputs()[0].name) == std::vector<std::string>{"blue", "green", "red"});
}

/// Release 0.2 wrote these files.
void open_stored_files(const Backend& gpu, const path& stored) {
  const Tensor x = gpu.tensor({1, 2}, {1.0F, 10.0F});
  EXPECT(has_values(Model::load(gpu, stored / "traced.json")(x), {88}));

  // That line with an offset of 2, and the state of one step of Adam.
  const Model line = traced_line(gpu);
  const Adam adam;
  load_checkpoint(stored / "checkpoint.safetensors", line.variables(), adam);
  EXPECT(has_values(line(x), {90}) && adam.steps() == 1);

  // A recipe: the ONNX classifier with a bias of [1, 10], cut at "pooled", and then that line.
  const Model joined = Model::load(gpu, stored / "recipe.json");
  EXPECT(joined.format() == ModelFormat::onnx && has_values(joined(gpu.zeros({1, 3, 6, 6})), {88}));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 5) throw std::invalid_argument{"expected FOLDER DEVICE EGL_LIBRARY STORED_FILES"};
  static_assert(Stage::fragment != Stage::compute && std::is_constructible_v<Utf8Path, const char*>);
  const FilePath folder = argv[1];
  const Backend gpu{{.device = argv[2],
                     .egl_library = argv[3],
                     .precision = Precision::full,
                     .disk_cache = false,
                     .on_notice = [](std::string_view) {},
                     .stage = Stage::automatic,
                     .tuning = "cautious",
                     .cache_folder = folder / "cache"}};
  for (const auto use : {use_tensors, use_ops, use_frames, use_modules, use_runs}) use(gpu);
  use_training(gpu, folder);
  use_foreign_models(gpu, argv[4]);
  open_stored_files(gpu, argv[4]);
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
