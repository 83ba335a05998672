/// @file
/// Modules: parts of a network that own their variables.
///
/// They mix with any other tensor code, eager or traced, and take their channels last. Copies of a module share its
/// variables. In a traced model, a module's result is a node that has the module's name.

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/attention.h"
#include "fragflow/conv.h"
#include "fragflow/trace.h"

namespace fragflow {
struct ModuleVariables;
}  // namespace fragflow

FRAGFLOW_API_BEGIN
/// Modules, and the choice between training and inference.
namespace fragflow::nn {

/// A place in a tree of names, which keeps the variables that are made there and below.
class Module {
 public:
  /// The root of a new tree.
  explicit Module(const Backend& backend);

  /// The place below this one with that name.
  Module operator/(std::string_view name) const;
  /// Its names from the root on, with slashes between them.
  const std::string& name() const noexcept { return name_; }
  /// The backend of its variables.
  Backend backend() const;

  /// Makes a variable with this place's name, a slash and `name`. It is an error if there is one already.
  Variable variable(std::string_view name, const Tensor& initial) const;
  /// The variables here and below, in the order in which they were made. This is the list for a checkpoint.
  std::vector<Variable> variables() const;
  /// `variables` without the statistics of batch normalisation. This is the list for an optimizer.
  std::vector<Variable> trainable_variables() const;

 private:
  friend class BatchNorm;

  std::shared_ptr<ModuleVariables> tree_;
  std::string name_;
};

/// Options of `Dense`.
struct DenseOptions {
  bool bias = true;  ///< Whether it has one.
};

/// `x kernel + bias`, along the last axis.
class Dense {
 public:
  /// Makes its variables at `place`.
  Dense(const Module& place, int inputs, int outputs, const DenseOptions& options = {});
  /// Applies the module.
  Tensor operator()(const Tensor& x) const;

  Module place;                  ///< Where its variables are.
  Variable kernel;               ///< `[inputs, outputs]`.
  std::optional<Variable> bias;  ///< `[outputs]`.
};

/// Options of the convolutions.
template <int N>
struct ConvModuleOptions {
  Extent<N> strides = 1;           ///< The cells from one window to the next.
  Padding pad = Padding::valid();  ///< Filled with zeros.
  Extent<N> dilations = 1;         ///< The cells from one tap to the next.
  int groups = 1;                  ///< As many as there are inputs make it depthwise.
  bool bias = true;                ///< Whether it has one.
};

/// A convolution over `N` axes, and a bias.
template <int N>
class Conv {
 public:
  /// Makes its variables at `place`.
  Conv(const Module& place, int inputs, int outputs, const Extent<N>& size, const ConvModuleOptions<N>& options = {});
  /// Applies the module.
  Tensor operator()(const Tensor& x) const;

  Module place;                  ///< Where its variables are.
  Variable kernel;               ///< `[size..., inputs / groups, outputs]`.
  std::optional<Variable> bias;  ///< `[outputs]`.

 private:
  ConvOptions<N> options_;
};
using Conv1D = Conv<1>;  ///< Of sequences.
using Conv2D = Conv<2>;  ///< Of images.
using Conv3D = Conv<3>;  ///< Of volumes.

/// The transposed convolution of images, and a bias. With `same` padding each length grows by its stride.
class Conv2DTranspose {
 public:
  /// Makes its variables at `place`.
  Conv2DTranspose(const Module& place, int inputs, int outputs, const Extent2& size,
                  const ConvModuleOptions<2>& options = {});
  /// Applies the module.
  Tensor operator()(const Tensor& x) const;

  Module place;                  ///< Where its variables are.
  Variable kernel;               ///< `[size..., outputs / groups, inputs]`.
  std::optional<Variable> bias;  ///< `[outputs]`.

 private:
  Conv2DOptions options_;
};

/// Looks up a vector for each int32 id. An id out of range gives zeros.
class Embedding {
 public:
  /// Makes its variables at `place`.
  Embedding(const Module& place, int count, int width);
  /// Applies the module.
  Tensor operator()(const Tensor& ids) const;

  Module place;    ///< Where its variable is.
  Variable table;  ///< `[count, width]`.
};

/// Options of the normalisations.
struct NormOptions {
  float epsilon = 1e-5F;  ///< Added to the variance.
};

/// `layer_norm` along the last axis.
class LayerNorm {
 public:
  /// Makes its variables at `place`.
  LayerNorm(const Module& place, int width, const NormOptions& options = {});
  /// Applies the module.
  Tensor operator()(const Tensor& x) const;

  Module place;     ///< Where its variables are.
  Variable scale;   ///< `[width]`.
  Variable offset;  ///< `[width]`.

 private:
  NormOptions options_;
};

/// `rms_norm` along the last axis.
class RMSNorm {
 public:
  /// Makes its variables at `place`.
  RMSNorm(const Module& place, int width, const NormOptions& options = {});
  /// Applies the module.
  Tensor operator()(const Tensor& x) const;

  Module place;    ///< Where its variable is.
  Variable scale;  ///< `[width]`.

 private:
  NormOptions options_;
};

/// `group_norm`.
class GroupNorm {
 public:
  /// Makes its variables at `place`.
  GroupNorm(const Module& place, int groups, int channels, const NormOptions& options = {});
  /// Applies the module.
  Tensor operator()(const Tensor& x) const;

  Module place;     ///< Where its variables are.
  Variable scale;   ///< `[channels]`.
  Variable offset;  ///< `[channels]`.

 private:
  int groups_;
  NormOptions options_;
};

/// Options of `BatchNorm`.
struct BatchNormModuleOptions {
  float epsilon = 1e-5F;  ///< Added to the variance.
  float momentum = 0.9F;  ///< The share of the moving statistics that a step keeps.
};

/// Normalises by the batch's statistics in training, and moves its own towards them. In inference it uses its own.
class BatchNorm {
 public:
  /// Makes its variables at `place`.
  BatchNorm(const Module& place, int channels, const BatchNormModuleOptions& options = {});
  /// Applies the module.
  Tensor operator()(const Tensor& x, Mode mode) const;

  Module place;       ///< Where its variables are, each `[channels]`.
  Variable scale;     ///< If a traced model freezes it, the module acts as in inference.
  Variable offset;    ///< It is added last.
  Variable mean;      ///< It is not trained.
  Variable variance;  ///< It is not trained.

 private:
  BatchNormModuleOptions options_;
};

/// `dropout` in training, and nothing in inference.
struct Dropout {
  float rate = 0.5F;  ///< The share of the values that are dropped.

  /// Applies the module.
  Tensor operator()(const Tensor& x, Mode mode) const;
};

/// Options of `MultiHeadAttention`.
struct MultiHeadOptions {
  bool bias = false;  ///< Whether the projections have one.
};

/// Attention with several heads, over `[batch, length, width]`.
class MultiHeadAttention {
 public:
  /// Makes its variables at `place`. `heads` must divide `width`.
  MultiHeadAttention(const Module& place, int width, int heads, const MultiHeadOptions& options = {});
  /// `x` attends to itself.
  Tensor operator()(const Tensor& x, const AttentionOptions& options = {}) const;
  /// `x` attends to `memory`, which gives the keys and the values.
  Tensor attend_to(const Tensor& x, const Tensor& memory, const AttentionOptions& options = {}) const;

  Module place;  ///< Where its variables are.
  Dense input;   ///< To the queries, keys and values, side by side.
  Dense output;  ///< From the heads.

 private:
  int heads_;
};

/// The result of `LSTM` and `GRU`.
struct RecurrentResult {
  Tensor outputs;  ///< `[batch, steps, units]`.
  Tensors states;  ///< After the last step, each `[batch, units]`. The first is the last output.
};

/// A long short-term memory over `[batch, steps, inputs]`. Its states are the output and the cell, and start as zeros
/// unless they are given.
class LSTM {
 public:
  /// Makes its variables at `place`.
  LSTM(const Module& place, int inputs, int units);
  /// Applies the module.
  RecurrentResult operator()(const Tensor& x, const Tensors& states = {}) const;

  Module place;               ///< Where its variables are.
  Variable kernel;            ///< `[inputs, 4 units]`: the input, forget, cell and output gates.
  Variable recurrent_kernel;  ///< `[units, 4 units]`.
  Variable bias;              ///< `[4 units]`.
};

/// A gated recurrent unit over `[batch, steps, inputs]`. Its one state starts as zeros unless it is given. The reset
/// gate is applied after the recurrent product.
class GRU {
 public:
  /// Makes its variables at `place`.
  GRU(const Module& place, int inputs, int units);
  /// Applies the module.
  RecurrentResult operator()(const Tensor& x, const Tensors& states = {}) const;

  Module place;               ///< Where its variables are.
  Variable kernel;            ///< `[inputs, 3 units]`: the update, reset and candidate gates.
  Variable recurrent_kernel;  ///< `[units, 3 units]`.
  Variable bias;              ///< `[3 units]`.
  Variable recurrent_bias;    ///< `[3 units]`.
};

}  // namespace fragflow::nn
FRAGFLOW_API_END
