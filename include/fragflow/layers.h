/// @file
/// Building a model from Keras's layers.
///
/// The layers and their arguments have Keras's names:
///
///     sequential(gpu, {.shape = Shape{-1, 28, 28, 1}},
///                {Layer{"Conv2D", {{"filters", 16}, {"kernel_size", 3}, {"activation", "relu"}}},
///                 Layer{"Flatten"},
///                 Layer{"Dense", {{"units", 10}, {"activation", "softmax"}}}})

#pragma once

#include <concepts>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "fragflow/model.h"

namespace fragflow {
struct LayerDef;
struct SymbolNode;
class LayerAssembler;
}  // namespace fragflow

FRAGFLOW_API_BEGIN
namespace fragflow {

/// The value of a layer's argument: a flag, a number, a name, or a flat list of numbers in which -1 is Keras's None.
class LayerSetting {
 public:
  /// The four forms.
  using Value = std::variant<bool, double, std::string, std::vector<double>>;

  /// A flag.
  LayerSetting(bool flag) : value_{flag} {}
  /// A whole number.
  template <std::integral T>
  LayerSetting(T number) : value_{static_cast<double>(number)} {}
  /// A number.
  LayerSetting(double number) : value_{number} {}
  /// A name.
  LayerSetting(const char* name) : value_{std::string{name}} {}
  /// A name.
  LayerSetting(std::string name) : value_{std::move(name)} {}
  /// A list of whole numbers.
  LayerSetting(std::initializer_list<int> list) : value_{std::vector<double>(list.begin(), list.end())} {}
  /// A list of whole numbers.
  LayerSetting(const std::vector<int>& list) : value_{std::vector<double>(list.begin(), list.end())} {}
  /// A list of numbers.
  LayerSetting(std::vector<double> list) : value_{std::move(list)} {}

  /// What it holds.
  const Value& value() const noexcept { return value_; }
  /// Whether both hold the same.
  bool operator==(const LayerSetting&) const = default;

 private:
  Value value_;
};

/// A layer's arguments. Those of an argument that is an object follow a dot, as in "kernel_regularizer.l2".
using LayerSettings = std::map<std::string, LayerSetting, std::less<>>;

/// Stands for a tensor while a model is put together.
class Symbol {
 public:
  /// An input of the model. Its shape starts with the batch, and a length of -1 may vary.
  explicit Symbol(const TensorSpec& input);

  /// Another result of the same call of a layer, such as a state of an RNN. The first is number 0.
  Symbol output(int index) const;

 private:
  friend class Layer;
  friend class fragflow::LayerAssembler;
  Symbol(std::shared_ptr<const SymbolNode> node, int index) : node_{std::move(node)}, index_{index} {}

  std::shared_ptr<const SymbolNode> node_;
  int index_ = 0;
};

/// Describes a layer. Each model makes weights for it, which all calls of the layer and its copies in that model share.
class Layer {
 public:
  /// `inner` is the layer that a Bidirectional or a TimeDistributed wraps, or the cells of an RNN.
  explicit Layer(std::string kind, LayerSettings settings = {}, const std::vector<Layer>& inner = {});

  /// Calls the layer. An RNN's further inputs are its initial state.
  Symbol operator()(const std::vector<Symbol>& inputs) const;
  /// Calls the layer on one input.
  Symbol operator()(const Symbol& input) const { return (*this)(std::vector{input}); }

 private:
  std::shared_ptr<const LayerDef> def_;
};

/// The model that computes `outputs` from `inputs`, with new weights drawn from the backend's random sequence.
Model functional(const Backend& backend, const std::vector<Symbol>& inputs, const std::vector<Symbol>& outputs);
/// The model in which each layer feeds the next.
Model sequential(const Backend& backend, const TensorSpec& input, const std::vector<Layer>& layers);

}  // namespace fragflow
FRAGFLOW_API_END
