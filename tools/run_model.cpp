#include <algorithm>
#include <cctype>
#include <ostream>
#include <set>

#include "base/errors.h"
#include "base/paths.h"
#include "fragflow/elementwise.h"
#include "fragflow/image.h"
#include "fragflow/io.h"
#include "fragflow/model.h"
#include "fragflow/shaping.h"
#include "runtime/executor/executor.h"
#include "tools/classes.h"
#include "tools/commands.h"

namespace fragflow::tools {
namespace {

namespace fs = std::filesystem;

bool is_channel_count(int length) { return length == 1 || length == 3 || length == 4; }

/// Whether the last three axes can only be channels, height and width.
bool has_channels_first(const Shape& shape) { return is_channel_count(shape[-3]) && (shape[-1] > 4 || shape[-1] < 0); }

/// What the file says of an input's values, with `--range` in place of its means.
InputValues values_of_input(const Model& model, const TensorSpec& input, const RunCommand& command) {
  const auto& known = Executor::of(model).model().input_values;
  InputValues values = known.contains(input.name) ? known.at(input.name) : InputValues{};
  if (!command.range) return values;
  const auto [black, white] = *command.range;
  if (black == white) throw invalid_argument("--range is {} {}, expected two different values", black, white);
  // The whole range of a quantised input's type means its stored integers, and any other range what they stand for.
  if (black == static_cast<float>(values.least) && white == static_cast<float>(values.most)) {
    values.scale = 0;
    values.zero_point = 0;
  }
  values.deviations = {255 / (white - black)};
  values.means = {-black * values.deviations[0]};
  return values;
}

/// `[height, width, channels]`, in the values that the input takes.
Tensor load_normalized_image(const Backend& backend, const fs::path& file, int channels,
                             const InputNormalization& pixels) {
  const int count = static_cast<int>(pixels.mean.size());
  if (count == 1) {
    return load_image(backend, file,
                      {channels, -pixels.mean[0] / pixels.deviation[0], (255 - pixels.mean[0]) / pixels.deviation[0]});
  }
  if (count != channels)
    throw invalid_argument("the model has {} means for {} channels: give --range", count, channels);
  return (load_image(backend, file, {channels, 0, 255}) - backend.tensor({count}, pixels.mean)) /
         backend.tensor({count}, pixels.deviation);
}

Tensor load_model_image(const Model& model, const fs::path& file, const TensorSpec& input, const RunCommand& command) {
  const Shape declared = input.shape.value_or(Shape{-1, -1, -1, -1});
  if (declared.rank() != 3 && declared.rank() != 4) {
    throw invalid_argument("input {} has shape {}, which is no image's: give it as .npy", input.name, declared);
  }
  const InputValues values = values_of_input(model, input, command);
  const std::optional<InputNormalization> pixels = values.from_pixels();
  if (!pixels && (input.dtype == DType::float32 || values.scale != 0)) {
    throw invalid_argument("input {} is an image, so say which values the model expects, as in --range 0 1",
                           input.name);
  }
  const bool says_nothing = declared[-3] < 0 && declared[-1] < 0;
  const bool channels_first = says_nothing ? model.format() == ModelFormat::onnx : has_channels_first(declared);
  const int channels = declared[channels_first ? -3 : -1];
  if (channels == 0 || channels > 4) {
    throw invalid_argument("input {} has {} channels, more than an image: give it as .npy", input.name, channels);
  }
  Tensor image = load_normalized_image(model.backend(), file, channels < 0 ? 3 : channels,
                                       pixels.value_or(InputNormalization{{0}, {1}}));
  Extent2 size;
  for (int axis = 0; axis < 2; ++axis) {
    const int length = declared[axis - (channels_first ? 2 : 3)];
    size[axis] = length < 0 ? image.shape()[axis] : length;
  }
  if (size != Extent2{image.shape()[0], image.shape()[1]})
    image = resize_bilinear(image, size, {.half_pixel_centers = true});
  if (channels_first) image = transpose(image, {2, 0, 1});
  if (values.least < values.most)
    image = clip(image, static_cast<float>(values.least), static_cast<float>(values.most));
  if (input.dtype != DType::float32) image = cast(round(image), input.dtype);
  return declared.rank() == 4 ? expand_dims(image) : image;
}

/// From `NAME=FILE`, or from a `FILE` for the first input that has none yet.
std::pair<TensorSpec, FilePath> match_input(const Model& model, const std::string& argument,
                                            const NamedTensors& given) {
  for (const TensorSpec& input : model.inputs()) {
    if (!argument.starts_with(input.name + '=')) continue;
    if (given.contains(input.name)) throw invalid_argument("input {} is given twice", input.name);
    return {input, argument.substr(input.name.size() + 1)};
  }
  std::error_code ignored;
  if (const std::size_t equals = argument.find('=');
      equals != std::string::npos && !fs::exists(FilePath{argument}, ignored)) {
    throw invalid_argument("the model has no input named {}; `fragflow inspect` lists them",
                           argument.substr(0, equals));
  }
  for (const TensorSpec& input : model.inputs()) {
    if (!given.contains(input.name)) return {input, argument};
  }
  throw invalid_argument("{} is one input too many: the model has {}", argument, model.inputs().size());
}

NamedTensors load_model_inputs(const Model& model, const RunCommand& command) {
  NamedTensors inputs;
  for (const std::string& argument : command.inputs) {
    const auto [input, file] = match_input(model, argument, inputs);
    if (file.extension() != ".npy" && file.extension() != ".NPY") {
      inputs[input.name] = load_model_image(model, file, input, command);
      continue;
    }
    Tensor array = load_npy(model.backend(), file);
    if (input.shape && input.shape->rank() == array.rank() + 1) array = expand_dims(array);
    inputs[input.name] =
        array.dtype() == DType::int32 && input.dtype == DType::float32 ? cast(array, input.dtype) : array;
  }
  return inputs;
}

/// An output's name comes from the model's file, so only its letters and digits reach a path.
std::string output_file_stem(std::string name, std::set<std::string>& taken) {
  constexpr std::size_t kLongest = 120;
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  name.resize(std::clamp<std::size_t>(name.size(), 1, kLongest), '_');
  while (!taken.insert(name).second) name += fmt::format("_{}", taken.size());
  return name;
}

/// The output as `[height, width, channels]`, if it is a batch of one picture.
Tensor as_picture(const Tensor& output) {
  constexpr int kLeastSide = 4;
  if (output.rank() != 4 || output.shape()[0] != 1 || output.dtype() != DType::float32) return {};
  Tensor picture = squeeze(output, {0});
  if (has_channels_first(picture.shape())) picture = transpose(picture, {1, 2, 0});
  const Shape& shape = picture.shape();
  return is_channel_count(shape[2]) && std::min(shape[0], shape[1]) >= kLeastSide ? picture : Tensor{};
}

Model load_named_model(const Backend& backend, const RunCommand& command) {
  const Model model = Model::load(backend, command.model);
  if (command.half_weights) {
    model.set_trainable(false);
    model.use_half_weights();
  }
  return command.signature ? model.signature(*command.signature) : model;
}

void print_profile(const std::vector<ProgramTime>& programs, std::ostream& out) {
  ProgramTime total{"total"};
  const auto print = [&](const ProgramTime& row) {
    const std::string names = row.layer.empty() ? row.name : fmt::format("{:<36}  {}", row.name, row.layer);
    out << fmt::format("{:>10.3f} {:>6}  {}\n", row.milliseconds, row.draws, names);
  };
  out << fmt::format("{:>10} {:>6}  {:<36}  layer\n", "ms", "draws", "program");
  for (const ProgramTime& program : programs) {
    print(program);
    total.milliseconds += program.milliseconds;
    total.draws += program.draws;
  }
  print(total);
}

}  // namespace

void inspect_model(const Backend& backend, const RunCommand& command, bool list_nodes, std::ostream& out) {
  const Model model = load_named_model(backend, command);
  out << model.summary();
  if (!list_nodes) return;
  out << "Nodes:\n";
  for (const std::string& name : model.nodes()) out << "  " << name << '\n';
}

void run_model(const Backend& backend, const RunCommand& command, std::ostream& out) {
  const Model model = load_named_model(backend, command);
  const NamedTensors inputs = load_model_inputs(model, command);
  const RunOptions options{.outputs = command.nodes};
  const auto [black, white] = command.output_range.value_or(std::array{0.0F, 1.0F});
  std::set<std::string> stems;
  const NamedTensors outputs = model.run(inputs, options);
  const ClassPrinter classes{model, outputs, command.labels};
  for (const auto& [name, output] : outputs) {
    out << fmt::format("{}: {} {}\n", name, output.dtype(), output.shape());
    if (command.top > 0) classes.print(name, output, command.top, out);
    if (command.folder.empty()) continue;
    const std::string stem = to_utf8(command.folder / output_file_stem(name, stems));
    save_npy(stem + ".npy", output);
    out << "  wrote " << stem << ".npy\n";
    if (const Tensor picture = as_picture(output); picture.defined()) {
      save_image(stem + ".png", picture, {black, white});
      out << "  wrote " << stem << ".png\n";
    }
  }
  if (command.profile) print_profile(backend.profile([&] { model.run(inputs, options); }), out);
}

}  // namespace fragflow::tools
