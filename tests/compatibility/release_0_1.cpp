// A program written against release 0.1: it uses every public name, and every option in its order. Later releases must
// compile and pass it unchanged, so add a new file for new API.
//   fragflow_compatibility FOLDER DEVICE EGL_LIBRARY

#include <fragflow/fragflow.h>

#include <iostream>
#include <sstream>
#include <tuple>

namespace {

using namespace fragflow;

// The types that the calls below leave unnamed.
static_assert(
    std::tuple_size_v<std::tuple<
        AdadeltaOptions, AdagradOptions, AdamOptions, AdamWOptions, BatchNormOptions, BincountOptions, ClipOptions,
        ConvInfo<2>, ConvOptions<2>, CropAndResizeOptions, DropoutOptions, EvaluateOptions, Extent<2>, FitOptions,
        GatherOptions, GradientCheckOptions, Gradients, ImageFolderOptions, InitializerOptions, LayerNormOptions,
        LoadImageOptions, LocalResponseOptions, MatMulOptions, MultinomialOptions, NonMaxSuppressionOptions,
        NormalOptions, OneHotOptions, PoolOptions<2>, ProgramOutput, RMSPropOptions, ResizeOptions, RotateOptions,
        SGDOptions, SaveImageOptions, ScanOptions, SortOptions, UniformOptions>> > 0);

int failures = 0;

void expect(bool holds, int line) {
  if (holds) return;
  std::cerr << "release_0_1.cpp:" << line << ": the check failed\n";
  ++failures;
}

#define EXPECT(...) expect(static_cast<bool>(__VA_ARGS__), __LINE__)

/// Other tests check the values of ops. Here most get an empty batch, which compiles no shader.
bool have_shape(const Shape& shape, const Tensors& tensors) {
  for (const Tensor& tensor : tensors) {
    if (tensor.shape() == shape) continue;
    std::cerr << "got " << tensor.shape() << ", expected " << shape << '\n';
    return false;
  }
  return true;
}

bool is_refused(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.code() == ErrorCode::invalid_argument;
  }
  return false;
}

void use_backend(const Backend& gpu) {
  const Backend::Scope scope{gpu};
  const DeviceInfo& device = gpu.device();
  EXPECT(!device.vendor.empty() && !device.renderer.empty() && !device.version.empty());
  EXPECT(device.max_texture_size == 2048 && device.max_texture_layers >= 256 && device.max_draw_buffers == 4);
  EXPECT(device.max_samplers >= 16 && device.precision != Precision::half);

  const Tensor x = gpu.tensor({2}, {1.0F, 2.0F});
  EXPECT(x.defined() && x.rank() == 1 && x.elements() == 2 && x.dtype() == DType::float32 && x.backend() == gpu);
  EXPECT(x.to_vector() == std::vector{1.0F, 2.0F} && gpu.scalar(3).item<std::int32_t>() == 3);
  EXPECT(gpu.tensor({1}, std::vector{true}).item<bool>());
  EXPECT(gpu.scalar(std::complex{1.0F, 2.0F}).item<std::complex<float>>().imag() == 2);
  EXPECT(have_shape({0}, {gpu.full({0}, 1, DType::int32), gpu.zeros({0}), gpu.ones({0}), gpu.arange(0, 0, 1),
                          gpu.random_uniform({0}, {.low = 0, .high = 1, .dtype = DType::float32, .seed = 1}),
                          gpu.random_normal({0}, {.mean = 0, .stddev = 1, .seed = 1}), gpu.truncated_normal({0})}));
  gpu.set_seed(1);
  const ProgramTime time = gpu.profile([&] { EXPECT(all_close(gpu.linspace(1, 2, 2), x, {.rtol = 0, .atol = 0})); })[0];
  EXPECT(!time.name.empty() && time.draws == 1 && time.milliseconds >= 0);
  gpu.finish();
  const Statistics n = gpu.statistics();
  EXPECT(n.live_bytes + n.idle_bytes <= n.peak_bytes && n.textures_created > 0 && n.draws > 0);
  EXPECT(n.programs_compiled == n.programs_cached && n.uploads > 0 && n.readbacks > 0);

  Shape shape{2, 3};
  shape[-1] = 4;
  EXPECT(shape.rank() == 2 && shape.elements() == 8 && shape.dims() == std::vector(shape.begin(), shape.end()));
  std::ostringstream text;
  text << shape << x;
  EXPECT(text.str() == to_string(shape) + to_string(x) && to_string(DType::boolean) == "bool");
  for (const ErrorCode code : {ErrorCode::unimplemented, ErrorCode::resource_exhausted, ErrorCode::device}) {
    EXPECT(!to_string(Error{code, "why"}.code()).empty());
  }
  static_assert(kMaxRank >= 8 && kMaxElements >= 2'147'483'647 && kLoopBudget >= 32'768 && Element<bool>);
}

void use_elementwise(const Backend& gpu) {
  const Tensor x = gpu.zeros({0});
  const Tensor i = cast(x, DType::int32);
  const Tensor b = x < 1;
  const Tensor z = complex(x, x);
  // clang-format off
  EXPECT(have_shape({0}, {
      zeros_like(x), ones_like(x), where(b, x, 0), clip(x, 0, 1), add(x, 1), add_n({x, x}), subtract(1, x),
      multiply(x, x), divide(x, x), divide_no_nan(x, x), floor_divide(x, x), mod(x, x), pow(x, 2),
      squared_difference(x, x), maximum(x, x), minimum(x, x), negative(x), abs(x), sign(x), floor(x), ceil(x), round(x),
      square(x), sqrt(x), rsqrt(x), reciprocal(x), exp(x), expm1(x), log(x), log1p(x), erf(x), sin(x), cos(x), tan(x),
      asin(x), acos(x), atan(x), atan2(x, x), sinh(x), cosh(x), tanh(x), asinh(x), acosh(x), atanh(x), relu(x),
      relu6(x), leaky_relu(x, 0.1), prelu(x, x), elu(x), selu(x), gelu(x, true), sigmoid(x), hard_sigmoid(x, 0.2),
      swish(x), hard_swish(x), mish(x), softplus(x), softsign(x), step(x, 0), equal(x, x), not_equal(x, x), less(x, x),
      less_equal(x, x), greater(x, x), greater_equal(x, x), is_nan(x), is_inf(x), is_finite(x), logical_not(b),
      logical_and(b, b), logical_or(b, b), logical_xor(b, b), bitwise_and(i, 1), bitwise_or(i, i), bitwise_xor(i, i),
      -x + x - x * x / x, x == 0, x != 0, x <= 0, x > 0, x >= 0, real(z), imag(z), conj(z)}));
  // clang-format on
  EXPECT(z.dtype() == DType::complex64 && Operand{2}.is_number() && Operand{2}.number() == 2);
  EXPECT(Operand{x}.tensor().defined());
}

void use_reductions(const Backend& gpu) {
  const Tensor x = gpu.zeros({0, 4});
  const MomentsResult both = moments(x, 1, false);
  EXPECT(have_shape({0}, {sum(x, 1, false), mean(x, {1}), prod(x, std::vector{1}), max(x, 1), min(x, 1), all(x > 0, 1),
                          any(x > 0, 1), logsumexp(x, 1), both.mean, both.variance, argmax(x, 1), argmin(x, 1)}));
  EXPECT(!Axes::all().list());
  const Tensor row = gpu.tensor({4}, {1.0F, 1.0F, 1.0F, 1.0F});
  EXPECT(have_shape({0, 4}, {cumsum(x, 1, {.exclusive = true, .reverse = true}), cumprod(x, 1), softmax(x, 1),
                             log_softmax(x, 1), batch_norm(x, row, row, row, row, {.epsilon = 1, .axis = 1}),
                             layer_norm(x, row, row, {.epsilon = 1, .axes = 1}),
                             local_response_normalization(x, {.depth_radius = 1, .bias = 1, .alpha = 1, .beta = 1}),
                             dropout(x, 0.5F, {.noise_shape = Shape{1, 4}, .seed = 1}), ifft(fft(complex(x, x))),
                             irfft(rfft(x, 4), 4), einsum("ij,j->ij", {x, row})}));
  const BatchNormResult normalized = batch_norm_training(reshape(row, {1, 4}), row, row);
  EXPECT(have_shape({4}, {squeeze(normalized.y), normalized.mean, normalized.variance}));
  EXPECT(have_shape({0, 0}, {matmul(x, x, {.transpose_a = false, .transpose_b = true})}));
}

void use_shaping(const Backend& gpu) {
  const Tensor x = gpu.zeros({0, 2, 2, 4});
  const StridedSliceOptions whole{.begin = {0},
                                  .end = {0},
                                  .strides = {1},
                                  .begin_mask = 1,
                                  .end_mask = 1,
                                  .ellipsis_mask = 0,
                                  .new_axis_mask = 0,
                                  .shrink_axis_mask = 0};
  const Paddings none(4);
  EXPECT(have_shape(
      x.shape(), {squeeze(expand_dims(x, 1), {1}), transpose(x, {0, 2, 1, 3}), broadcast_to(x, x.shape()),
                  tile(x, {2, 1, 1, 1}), reverse(x, {1}), slice(x, {0}, {-1}), strided_slice(x, whole), pad(x, none, 1),
                  mirror_pad(x, none, MirrorMode::reflect), mirror_pad(x, none, MirrorMode::symmetric),
                  concat(split(x, 2, 1), 1), stack(unstack(x, 1), 1), split_sizes(x, {2, -1}, 1)[0],
                  space_to_depth(depth_to_space(x, 2, DataFormat::channels_last), 2),
                  batch_to_space(space_to_batch(x, {2}, {{0, 0}}), {2}, {{0, 0}})}));
  EXPECT(have_shape({0, 0}, {diag(gpu.zeros({0}))}));
  EXPECT(broadcast_args(gpu.tensor({1}, {1}), gpu.tensor({1}, {3})).item<std::int32_t>() == 3);
}

void use_indexing(const Backend& gpu) {
  const Tensor x = gpu.zeros({0, 3});
  const Tensor ids = gpu.zeros({0}, DType::int32);
  const Tensor places = gpu.zeros({0, 1}, DType::int32);
  const TopKResult top = top_k(x, 3);
  const UniqueResult distinct = unique(x, 0);
  EXPECT(have_shape(
      {0, 3},
      {gather(x, ids, {.axis = 0, .batch_dims = 0}), gather_nd(x, places), scatter_nd(places, x, {0, 3}),
       tensor_scatter_update(x, places, x), one_hot(ids, 3, {.on_value = 1, .off_value = 0, .dtype = x.dtype()}),
       unsorted_segment_sum(x, ids, 0), dense_bincount(places, 3), search_sorted(x, x, Side::left),
       search_sorted(x, x, Side::right), top.values, top.indices, sort(x, {.axis = 1, .descending = true}), argsort(x),
       distinct.values, multinomial(x, 3, {.normalized = false, .seed = 1}), sparse_segment_sum(x, ids, ids),
       sparse_segment_mean(x, ids, ids)}));
  EXPECT(have_shape({0, 2}, {argwhere(x)}));

  const Tensor values = gpu.zeros({0});
  const Tensor zero = gpu.tensor({1}, {0});
  const SparseFillEmptyRowsResult filled = sparse_fill_empty_rows(places, values, zero, gpu.scalar(0.0F));
  const SparseReshapeResult reshaped = sparse_reshape(places, zero, zero);
  const RaggedTensor ragged = ragged_gather(RaggedTensor{.splits = {zero}, .values = values}, ids);
  EXPECT(have_shape({0}, {distinct.indices, bincount(ids, 0, {.weights = values, .binary_output = false}),
                          sparse_to_dense(places, values, {0}, gpu.scalar(0.0F)), filled.values, filled.empty_rows,
                          filled.reverse_index_map, ragged.values, ragged_range(ids, ids, ids).values}));
  EXPECT(have_shape({0, 1}, {filled.indices, reshaped.indices, ragged_to_dense(ragged, gpu.scalar(0.0F), {-1, 1})}));
  EXPECT(have_shape({1}, {reshaped.shape}));
}

void use_windows(const Backend& gpu) {
  const Tensor x = gpu.zeros({0, 4, 4, 1});
  const Tensor w = gpu.tensor({1, 1, 1, 1}, {1.0F});
  const Conv2DOptions conv{
      .strides = {1, 1}, .pad = Padding::same(), .dilations = 1, .data_format = DataFormat::channels_last};
  const Pool2DOptions pool{
      .filter_size = 3, .strides = 1, .pad = Padding::uniform(1, Rounding::ceil), .data_format = conv.data_format};
  const MaxPoolResult maxima = max_pool_with_argmax(x, pool, true);
  EXPECT(
      have_shape(x.shape(), {conv2d(x, w, conv), conv2d_transpose(x, w, x.shape(), conv), depthwise_conv2d(x, w, conv),
                             depthwise_conv2d_transpose(x, w, x.shape(), conv), separable_conv2d(x, w, w, conv),
                             dilation2d(x, squeeze(w, {0}), conv), erosion2d(x, squeeze(w, {0}), conv),
                             max_pool(x, pool), avg_pool(x, pool), maxima.values, maxima.indices}));
  EXPECT(have_shape(w.shape(), {conv2d_backprop_filter(x, x, w.shape(), conv),
                                depthwise_conv2d_backprop_filter(x, x, w.shape(), conv)}));
  const Tensor v = expand_dims(x, 1);
  const Tensor k = expand_dims(w);
  EXPECT(have_shape(v.shape(), {conv3d(v, k, Conv3DOptions{}), conv3d_transpose(v, k, v.shape()),
                                max_pool3d(v, Pool3DOptions{Extent3{1, 1, 1}}), avg_pool3d(v, {1})}));
  EXPECT(have_shape(k.shape(), {conv3d_backprop_filter(v, v, k.shape())}));
  const Conv1DOptions rows{.pad = Padding::valid(), .data_format = DataFormat::channels_first};
  EXPECT(have_shape({0, 1, 4}, {conv1d(gpu.zeros({0, 1, 4}), squeeze(w, {0}), rows)}));

  const Padding sides = Padding::sides({{1, 0}, {0, 0}}, Rounding::round);
  EXPECT(!sides.is_same && sides.cells.size() == 2 && sides.rounding != Rounding::floor);
  const Conv2DInfo info =
      compute_conv2d_info({5, 4, 4, 1}, {.filter_size = 2, .strides = 1, .dilations = 1, .pad = sides}, 3);
  EXPECT(info.batch == 5 && info.in_channels == 1 && info.out_channels == 3 && info.in_size[1] == 4);
  EXPECT(info.out_size == Extent2{4, 3} && info.filter_size[0] == 2 && info.strides == info.dilations);
  EXPECT(info.pad_before[0] == 1 && info.in_shape[3] == 1 && info.out_shape == Shape{5, 4, 3, 3});
  const Conv3DInfo volume = compute_conv3d_info(v.shape(), Window<3>{1}, 1);
  EXPECT(volume.out_shape == v.shape());
}

void use_images(const Backend& gpu) {
  const Tensor x = gpu.zeros({0, 4, 4, 1});
  const Tensor boxes = gpu.zeros({0, 4});
  const Tensor ids = gpu.zeros({0}, DType::int32);
  EXPECT(have_shape(
      x.shape(),
      {resize_bilinear(x, 4, {.align_corners = true, .half_pixel_centers = false}), resize_nearest_neighbor(x, {4, 4}),
       flip_left_right(x),
       crop_and_resize(x, boxes, ids, {.crop_size = 4, .interpolation = Interpolation::nearest, .fill_value = 1}),
       rotate(x, 1, {.fill_value = {0}, .center = {0, 0}})}));
  for (const FillMode mode : {FillMode::constant, FillMode::reflect, FillMode::wrap, FillMode::nearest}) {
    const TransformOptions warp{
        .interpolation = Interpolation::bilinear, .fill_mode = mode, .fill_value = 0, .output_size = 4};
    EXPECT(have_shape(x.shape(), {transform(x, gpu.zeros({0, 8}), warp)}));
  }
  const NonMaxSuppressionResult best = non_max_suppression(
      boxes, gpu.zeros({0}), {.max_output_size = 1, .iou_threshold = 0.5F, .score_threshold = 0, .soft_nms_sigma = 0});
  EXPECT(have_shape({0}, {best.indices, best.scores}));
}

void use_interop(const Backend& gpu) {
  const Tensor pixel = gpu.tensor({1, 1}, {0.5F});
  const Readback pending{pixel};
  EXPECT(pending.item() == 0.5F && pending.to_vector().size() == 1 && pending.ready());

  // Textures need an adopted context.
  const GlTexture texture{.name = 1, .width = 1, .height = 1};
  const TextureRegion region{.x = 0, .y = 0, .width = 1, .height = 1};
  const auto nearest = Interpolation::nearest;
  const FromTextureOptions from{
      .size = 1, .region = region, .channels = "y", .low = 0, .high = 1, .flip = true, .interpolation = nearest};
  const ToTextureOptions to{
      .region = region, .channels = "y", .low = 0, .high = 1, .flip = true, .interpolation = nearest};
  EXPECT(is_refused([&] { from_texture(gpu, texture, from); }) && is_refused([&] { to_texture(pixel, texture, to); }));
}

void use_programs_and_gradients(const Backend& gpu) {
  const GPGPUProgram program{
      {.name = "Scale",
       .inputs = {ProgramInput{"x", Shape{2}, Access::element}},
       .output = {.shape = {2}, .dtype = DType::float32, .block = 0, .block_wraps = false, .full_precision = true},
       .constants = {{"sign", -1}},
       .uniforms = {ShaderParameter{.name = "factors", .value = {2.0F, 3.0F}}},
       .iterations = 0,
       .user_code = "void main() { int i = output_coords(); set_output(float($sign) * $factors[i] * get_x(i)); }"}};
  const ProgramSpec& spec = program.spec();
  EXPECT(spec.inputs[0].name == "x" && spec.inputs[0].view && spec.inputs[0].access != Access::as_output);
  const ShaderValue& factors = spec.uniforms[0].value;
  EXPECT(factors.type() == ShaderValue::Type::real && factors.is_list() && factors.words().size() == 2);
  EXPECT(ShaderValue(true).type() == ShaderValue::Type::boolean);
  EXPECT(ShaderValue{Extent2{1}}.type() == ShaderValue::Type::integer);

  const auto forward = [&](const Tensors& in) { return gpu.run(program, in); };
  const InputGradient backward = [&](const Tensor& dy, const Tensors&, const Tensor&) { return forward({dy}); };
  const auto scale = [&](const Tensors& in) { return custom_gradient(forward, in, {backward}); };
  const Tensor x = gpu.tensor({2}, {1.0F, 1.0F});
  const CheckResult check = check_gradients(scale, {x}, {.step = 0.5F, .tolerance = Tolerance{}, .samples = 2});
  EXPECT(check && check.failure.empty());
  EXPECT(vjp([&](const Tensors& in) { return Tensors{scale(in)}; }, {x}, {x})[0].to_vector() ==
         std::vector{-2.0F, -3.0F});
  EXPECT(grad([](const Tensors& in) { return sum(in[0] * stop_gradient(in[0])); }, {x})[0].to_vector()[0] == 1);
}

void use_losses_and_initializers(const Backend& gpu) {
  const Tensor p = gpu.zeros({0, 2});
  const Tensor labels = gpu.zeros({0}, DType::int32);
  const LossOptions each{.weights = gpu.zeros({0}), .reduction = LossReduction::none};
  for (const Loss& loss : std::vector<Loss>{
           mean_squared_error, mean_absolute_error, mean_absolute_percentage_error, mean_squared_logarithmic_error,
           log_cosh, poisson, cosine_similarity, hinge, squared_hinge, categorical_hinge, kl_divergence,
           binary_crossentropy, categorical_crossentropy, sigmoid_crossentropy, softmax_crossentropy, accuracy}) {
    EXPECT(have_shape({0}, {loss(p, p, each)}));
  }
  EXPECT(have_shape({0}, {huber(p, p, 1, each), sparse_categorical_crossentropy(labels, p, each),
                          sparse_softmax_crossentropy(labels, p, each)}));
  EXPECT(LossOptions{}.reduction == LossReduction::mean && each.reduction != LossReduction::sum);

  const Shape shape{1, 1};
  EXPECT(have_shape(
      shape, {glorot_uniform(gpu, shape, {.seed = 1}), glorot_normal(gpu, shape), he_uniform(gpu, shape),
              he_normal(gpu, shape), lecun_uniform(gpu, shape), lecun_normal(gpu, shape), orthogonal(gpu, shape)}));
  using Fan = VarianceScalingOptions::Fan;
  using Distribution = VarianceScalingOptions::Distribution;
  for (const auto& [fan, distribution] : {std::pair{Fan::in, Distribution::truncated_normal},
                                          {Fan::out, Distribution::normal},
                                          {Fan::average, Distribution::uniform}}) {
    EXPECT(have_shape(
        shape, {variance_scaling(gpu, shape, {.scale = 1, .fan = fan, .distribution = distribution, .seed = 1})}));
  }
}

void use_optimizers(const Backend& gpu) {
  const LearningRate schedule = [](std::int64_t steps) { return 1.0 / static_cast<double>(steps + 1); };
  for (const LearningRate& rate : {exponential_decay(1, 9, 0.5), cosine_decay(1, 9, 0), polynomial_decay(1, 9, 0, 2),
                                   piecewise_constant({9}, {1, 2}), warmup(1, schedule)}) {
    EXPECT(rate(0) == 1);
  }
  for (const Optimizer& optimizer : std::vector<Optimizer>{
           Adam{{.learning_rate = 1, .beta1 = 0.5F, .beta2 = 0.5F, .epsilon = 1}}, Adamax{{.learning_rate = 1}},
           AdamW{{.learning_rate = 1, .weight_decay = 0, .beta1 = 0.5F, .beta2 = 0.5F, .epsilon = 1}},
           RMSProp{{.learning_rate = 1, .rho = 0.5F, .momentum = 0, .epsilon = 1, .centered = true}},
           Adagrad{{.learning_rate = 1, .initial_accumulator = 1, .epsilon = 1}},
           Adadelta{{.learning_rate = 1, .rho = 0.5F, .epsilon = 1}}}) {
    EXPECT(optimizer.learning_rate() == 1 && optimizer.steps() == 0);
  }
  const Variable w{gpu.scalar(0.0F), "w"};
  w.assign(gpu.scalar(1.0F));
  const auto loss = [&] { return w * w; };
  const ValueAndGrad result = value_and_grad(loss, {w});
  const Gradient& gradient = result.gradients[0];
  EXPECT(result.value.item() == 1 && gradient.variable == w && gradient.value.item() == 2 && w.name() == "w");
  const SGD sgd{{.learning_rate = 0.5, .momentum = 0, .nesterov = false}};
  sgd.step(clip_gradients(result.gradients, {.value = 1, .norm = {}, .global_norm = {}}));
  EXPECT(sgd.minimize(loss, {w}).item() == 0.25F && w.value().item() == 0);
}

void use_files(const Backend& gpu, const std::filesystem::path& folder) {
  const Tensor x = gpu.tensor({1, 2, 1}, {0.0F, 2.0F});
  save_npy(folder / "x.npy", x);
  save_image(folder / "images/class/x.png", x, {.low = 0, .high = 2});
  save_safetensors(folder / "x.safetensors", {{"x", x}});
  EXPECT(all_close(load_npy(gpu, folder / "x.npy"), x));
  EXPECT(all_close(load_image(gpu, folder / "images/class/x.png", {.channels = 1, .low = 0, .high = 2}), x));
  EXPECT(all_close(load_safetensors(gpu, folder / "x.safetensors").at("x"), x));

  const std::vector<Variable> restored{Variable{x * 0}};
  save_checkpoint(folder / "weights", {Variable{x}});
  load_checkpoint(folder / "weights", restored);
  save_checkpoint(folder / "state", restored, SGD{});
  load_checkpoint(folder / "state", restored, SGD{});
  EXPECT(all_close(restored[0], x));

  const ImageFolder images = image_folder(folder / "images", {.size = {1, 2}, .channels = 1, .low = 0, .high = 2});
  const Batch batch = images.dataset.load(gpu, std::vector{0});
  EXPECT(images.classes[0] == "class" && batch.inputs[0].elements() == 2 && batch.targets.size() == 1);
}

void use_models(const Backend& gpu, const std::filesystem::path& folder) {
  const TensorSpec spec{.name = "x", .dtype = DType::float32, .shape = Shape{-1, 1}};
  const LayerSettings settings{{"name", "line"}, {"units", 1}, {"use_bias", false}};
  EXPECT(LayerSetting(1).value() == LayerSetting::Value{1.0} && LayerSetting{1, 2} != LayerSetting(0.5));
  const Symbol input{spec};
  const Model model = functional(gpu, {input}, {Layer{"Dense", settings, {}}(input).output(0)});
  EXPECT(model.format() == ModelFormat::layers && model.backend() == gpu && !model.summary().empty());
  EXPECT(model.inputs()[0].name == "x" && model.outputs().size() == 1 && model.nodes().back() == "line");
  model.set_trainable(true, "line");
  model.reset_states();
  EXPECT(model.trainable_variables() == model.variables());
  model.variables()[0].assign(gpu.tensor({1, 1}, {3.0F}));

  const Tensor x = gpu.tensor({1, 1}, {2.0F});
  const RunOptions run{.training = false, .outputs = {"line"}};
  EXPECT(model.prepare({x.shape()}, run)[0] == x.shape() && model.run(Tensors{x}, run)[0].item() == 6);
  EXPECT(model.run(NamedTensors{{"x", x}}).at("line").item() == 6);
  EXPECT(model.cut({"line"}).then(sequential(gpu, spec, {Layer{"Flatten"}}))(x).item() == 6);
  model.save(folder / "model");
  const Model loaded = Model::load(gpu, folder / "model");
  EXPECT(loaded != model && loaded.format() != ModelFormat::graph && loaded(x).item() == 6);
  EXPECT(is_refused([&] { Model::load(gpu, "{}", Shards{}); }));

  const HostArray ones{.shape = {2, 1}, .values = std::vector{1.0F, 1.0F}};
  const DatasetSplit parts = split_dataset(array_dataset({ones}, {ones}), 0.5, 1);
  const Dataset training{.size = parts.training.size, .load = parts.training.load};
  const Scores before = evaluate(model, training, {.losses = {mean_squared_error}, .metrics = {}, .batch_size = 1});
  const std::vector<Scores> history = fit(model, training,
                                          {.losses = {mean_squared_error},
                                           .metrics = {{"error", mean_squared_error}},
                                           .batch_size = 1,
                                           .epochs = 2,
                                           .optimizer = SGD{{.learning_rate = 0.5}},
                                           .shuffle = false,
                                           .validation = parts.validation,
                                           .progress = nullptr,
                                           .on_epoch = [](int, const Scores&) { return false; }});
  EXPECT(before.at("loss") == 4 && history.size() == 1 && history[0].at("val_error") == 0);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument{"expected FOLDER DEVICE EGL_LIBRARY"};
  const Backend gpu{{.device = argv[2],
                     .egl_library = argv[3],
                     .adopt_context = GlLoader{},
                     .precision = Precision::full,
                     .memory_limit = 1 << 28,
                     .max_texture_size = 2048,
                     .max_draw_buffers = 4,
                     .checked = false,
                     .find_nan = false,
                     .disk_cache = false,
                     .dump_shaders = {},
                     .on_notice = [](std::string_view) {}}};
  EXPECT(BackendOptions{}.precision == Precision::automatic);
  EXPECT(list_devices(argv[3]).back().is_software || !gpu.device().is_software);
  for (const auto use :
       {use_backend, use_elementwise, use_reductions, use_shaping, use_indexing, use_windows, use_images, use_interop,
        use_programs_and_gradients, use_losses_and_initializers, use_optimizers}) {
    use(gpu);
  }
  use_files(gpu, argv[1]);
  use_models(gpu, argv[1]);
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
