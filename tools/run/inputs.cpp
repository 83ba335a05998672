#include "tools/run/inputs.h"

#include "base/errors.h"
#include "fragflow/elementwise.h"
#include "fragflow/image.h"
#include "fragflow/io.h"
#include "fragflow/shaping.h"
#include "runtime/executor/executor.h"
#include "tools/pictures.h"

namespace fragflow::tools {
namespace {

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
Tensor load_normalized_image(const Backend& backend, const FilePath& file, int channels,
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

Tensor load_model_image(const Model& model, const FilePath& file, const TensorSpec& input, const RunCommand& command) {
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
      equals != std::string::npos && !std::filesystem::exists(FilePath{argument}, ignored)) {
    throw invalid_argument("the model has no input named {}; `fragflow inspect` lists them",
                           argument.substr(0, equals));
  }
  for (const TensorSpec& input : model.inputs()) {
    if (!given.contains(input.name)) return {input, argument};
  }
  throw invalid_argument("{} is one input too many: the model has {}", argument, model.inputs().size());
}

}  // namespace

NamedTensors load_model_inputs(const Model& model, const RunCommand& command) {
  NamedTensors inputs;
  for (const std::string& argument : command.inputs) {
    const auto [input, file] = match_input(model, argument, inputs);
    if (names_image(file)) {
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

}  // namespace fragflow::tools
