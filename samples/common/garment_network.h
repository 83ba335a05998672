#pragma once

#include <string>
#include <vector>

#include "fragflow/fragflow.h"
#include "samples/common/fashion_mnist.h"

namespace samples {

using namespace fragflow;

/// A 3 x 3 filter for each channel, then a 1 x 1 convolution that mixes them.
struct SeparableLayer {
  SeparableLayer(const Backend& gpu, const std::string& name, int in, int out)
      : depthwise{gpu.truncated_normal({3, 3, in, 1}, {.stddev = 0.35F}), name + "/depthwise"},
        pointwise{he_normal(gpu, {1, 1, in, out}), name + "/pointwise"},
        bias{gpu.zeros({out}), name + "/bias"} {}

  Tensor operator()(const Tensor& x) const {
    return relu(separable_conv2d(x, depthwise, pointwise, {.pad = Padding::same()}) + bias);
  }

  Variable depthwise, pointwise, bias;
};

/// Tells Fashion-MNIST's ten classes apart.
struct GarmentNetwork {
  explicit GarmentNetwork(const Backend& gpu)
      : stem{he_normal(gpu, {4, 4, 1, 16}), "stem/filter"},
        stem_bias{gpu.zeros({16}), "stem/bias"},
        first{gpu, "first", 16, 32},
        second{gpu, "second", 32, 64},
        head{glorot_uniform(gpu, {3 * 3 * 64, 10}), "head/matrix"},
        head_bias{gpu.zeros({10}), "head/bias"} {}

  /// A logit for each class.
  Tensor operator()(const Tensor& images) const {
    Tensor x = relu(conv2d(images, stem, {.strides = 2, .pad = Padding::same()}) + stem_bias);  // 14 x 14 x 16
    x = avg_pool(first(x), {.filter_size = 2, .strides = 2});                                   // 7 x 7 x 32
    x = avg_pool(second(x), {.filter_size = 3, .strides = 2});                                  // 3 x 3 x 64
    return matmul(reshape(x, {x.shape()[0], -1}), head) + head_bias;
  }

  ValueAndGrad loss_and_gradients(const FashionMnist& data, const std::vector<int>& batch) const {
    const Backend gpu = stem.value().backend();
    const Tensor images = data.images(gpu, batch);
    const Tensor labels = data.labels(gpu, batch);
    return value_and_grad([&] { return sparse_softmax_crossentropy(labels, (*this)(images)); }, variables());
  }

  std::vector<Variable> variables() const {
    return {stem,        stem_bias, first.depthwise, first.pointwise, first.bias, second.depthwise, second.pointwise,
            second.bias, head,      head_bias};
  }

  Variable stem, stem_bias;
  SeparableLayer first, second;
  Variable head, head_bias;
};

}  // namespace samples
