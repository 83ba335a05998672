#include "samples/common/image_model.h"

#include <stdexcept>
#include <utility>

#include "fragflow/elementwise.h"
#include "fragflow/shaping.h"

namespace samples {

using namespace fragflow;

ImageModel::ImageModel(Model model) : model_{std::move(model)} {
  const bool is_onnx = model_.format() == ModelFormat::onnx;
  shape_ = model_.inputs().size() == 1 ? model_.inputs()[0].shape.value_or(Shape{-1, -1, -1, -1}) : Shape{};
  if (shape_.rank() != 4) throw std::runtime_error{"the model must take one batch of images"};
  const auto may_be_channels = [](int length) { return length >= 1 && length <= 4; };
  has_channels_first_ = !may_be_channels(shape_[3]) && (is_onnx || may_be_channels(shape_[1]));
  if (has_channels_first_) shape_ = Shape{shape_[0], shape_[2], shape_[3], shape_[1]};

  const TensorSpec& input = model_.inputs()[0];
  std::optional<InputNormalization> pixels = model_.normalization(input.name);
  if (!pixels && input.dtype == DType::float32) return;
  const auto [mean, deviation] = pixels.value_or(InputNormalization{{0}, {1}});
  const Shape channels{static_cast<int>(mean.size())};
  const Tensor steps = model_.backend().tensor(channels, deviation);
  scale_ = 255 / steps;
  offset_ = -model_.backend().tensor(channels, mean) / steps;
}

Tensor ImageModel::arranged(const Tensor& images) const {
  const DType dtype = model_.inputs()[0].dtype;
  const Tensor typed = dtype == DType::float32 ? images : cast(round(images), dtype);
  return has_channels_first_ ? transpose(typed, {0, 3, 1, 2}) : typed;
}

Tensor ImageModel::input_for(const Tensor& images) const {
  return arranged(scale_.defined() ? images * scale_ + offset_ : images);
}

Tensor ImageModel::operator()(const Tensor& images) const {
  const Tensor output = model_(input_for(images));
  if (output.rank() != 4 || output.dtype() != DType::float32) {
    throw std::runtime_error{"the model gives " + to_string(output.shape()) + ", expected images of floats"};
  }
  return has_channels_first_ ? transpose(output, {0, 2, 3, 1}) : output;
}

}  // namespace samples
