#pragma once

#include "fragflow/model.h"

namespace samples {

/// A model whose only input is a batch of images, with the channels last or, as in ONNX, first. The samples keep them
/// last.
class ImageModel {
 public:
  /// Throws for any other model.
  explicit ImageModel(fragflow::Model model);

  const fragflow::Model& model() const { return model_; }
  bool has_channels_first() const { return has_channels_first_; }
  /// `[batch, height, width, channels]`, with -1 for a length that may vary.
  const fragflow::Shape& shape() const { return shape_; }

  /// A batch in the model's order of axes, and with its dtype.
  fragflow::Tensor arranged(const fragflow::Tensor& images) const;
  /// What the model takes for RGB from 0 to 1: as its file says, or else floats from 0 to 1 and integers up to 255.
  fragflow::Tensor input_for(const fragflow::Tensor& images) const;
  /// Runs a model that gives images too, on RGB from 0 to 1.
  fragflow::Tensor operator()(const fragflow::Tensor& images) const;

 private:
  fragflow::Model model_;
  fragflow::Shape shape_;
  bool has_channels_first_ = false;
  /// From RGB to the model's values. Undefined if they are the same.
  fragflow::Tensor scale_;
  fragflow::Tensor offset_;
};

}  // namespace samples
