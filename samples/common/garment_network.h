#pragma once

#include <vector>

#include "fragflow/fragflow.h"
#include "samples/common/fashion_mnist.h"

namespace samples {

using namespace fragflow;

/// Gives a logit for each of Fashion-MNIST's ten classes.
inline Model garment_network(const Backend& gpu) {
  const nn::Module net{gpu};
  const Padding same = Padding::same();
  const nn::Conv2D stem{net / "stem", 1, 16, 4, {.strides = 2, .pad = same}};
  const nn::Conv2D spread1{net / "spread1", 16, 16, 3, {.pad = same, .groups = 16, .bias = false}};
  const nn::Conv2D mix1{net / "mix1", 16, 32, 1};
  const nn::Conv2D spread2{net / "spread2", 32, 32, 3, {.pad = same, .groups = 32, .bias = false}};
  const nn::Conv2D mix2{net / "mix2", 32, 64, 1};
  const nn::Dense head{net / "head", 3 * 3 * 64, 10};
  return trace_model(gpu, {.shape = Shape{-1, 28, 28, 1}}, [&](const Tensor& images, nn::Mode) {
    Tensor x = relu(stem(images));                                           // 14 x 14 x 16
    x = avg_pool(relu(mix1(spread1(x))), {.filter_size = 2, .strides = 2});  // 7 x 7 x 32
    x = avg_pool(relu(mix2(spread2(x))), {.filter_size = 3, .strides = 2});  // 3 x 3 x 64
    return head(reshape(x, {x.shape()[0], -1}));
  });
}

inline ValueAndGrad loss_and_gradients(const Model& network, const FashionMnist& data, const std::vector<int>& batch) {
  const Tensor images = data.images(network.backend(), batch);
  const Tensor labels = data.labels(network.backend(), batch);
  return value_and_grad([&] { return sparse_softmax_crossentropy(labels, network(images)); }, network.variables());
}

}  // namespace samples
