#pragma once

#include <any>
#include <functional>
#include <limits>
#include <map>
#include <string_view>
#include <vector>

#include "runtime/backend/formula.h"
#include "runtime/models/ops/inputs.h"

// TensorFlow's ops, in terms of public ops.

namespace fragflow {

/// An op with its attributes parsed.
using Op = std::function<Values(Inputs&)>;

/// A convolution or matrix product, which can store through an epilogue.
struct Product {
  std::function<Shape(const Inputs&)> shape;
  /// The epilogue may be null.
  std::function<Tensor(const Inputs&, const Formula* epilogue)> run;
};

/// Lets a compound op stand for simpler ones. A slot is the number of a value.
class Expansion {
 public:
  /// Gives the slot of the op's first output.
  virtual int emit(std::string_view op, const std::vector<int>& inputs, const Attrs& attrs = {}) = 0;
  virtual int constant(HostTensor value) = 0;

 protected:
  ~Expansion() = default;
};

struct GraphOp {
  /// What an op's outputs follow from, which decides whether they can be kept from one run to the next.
  enum class Source {
    inputs,  ///< Equal inputs give equal outputs.
    itself,  ///< The op keeps its outputs for as long as they hold: a weight, or the shape of its input.
    other,   ///< It runs every time: random numbers, lists and control flow.
  };
  struct Arity {
    Arity(int exactly) : least{exactly}, most{exactly} {}
    Arity(int least, int most) : least{least}, most{most} {}
    int least;
    int most;
  };
  static constexpr int kMany = std::numeric_limits<int>::max();

  Arity inputs = 1;
  /// One of these three is set, unless the op is control flow.
  std::function<Op(const Attrs&)> make{};
  std::function<Product(const Attrs&)> product{};
  std::function<int(Expansion&, const std::vector<int>& inputs, const Attrs&)> expand{};
  /// The row of the elementwise table that computes the same.
  std::string_view kernel{};
  Source source = Source::inputs;
  /// Whether its outputs are its inputs, so that it needs no step.
  bool forwards = false;
  /// TensorFlow's names for the outputs of an op with several. Edges inside functions use them.
  std::vector<std::string_view> output_names{};
  /// The number of outputs, if it follows from the node.
  std::function<int(const Node&)> count_outputs{};
};

class OpTable : public std::map<std::string_view, GraphOp> {
 public:
  /// Adds an op that has no attributes.
  GraphOp& add(std::string_view name, GraphOp::Arity inputs, const Op& op);
  /// Adds an op whose attributes `make` parses.
  GraphOp& add_with_attrs(std::string_view name, GraphOp::Arity inputs, std::function<Op(const Attrs&)> make);
  GraphOp& add_compound(std::string_view name, GraphOp::Arity inputs, decltype(GraphOp::expand) expand);
  /// Adds further names for an op.
  void alias(std::string_view name, std::initializer_list<std::string_view> others);
};

const OpTable& op_table();

void add_math_ops(OpTable& table);
void add_network_ops(OpTable& table);
void add_shaping_ops(OpTable& table);
void add_indexing_ops(OpTable& table);
void add_image_ops(OpTable& table);
void add_list_ops(OpTable& table);

/// The op, made to work on the host where its inputs are small and already there, as in shape arithmetic.
Op prefer_host(std::string_view name, const Attrs& attrs, Op on_device);

/// An attribute that counts inputs or outputs.
int count_attr(const Attrs& attrs, std::string_view name);
/// The `data_format` attribute.
DataFormat data_format_attr(const Attrs& attrs);
/// The gradient for `x` of an op on it, for TensorFlow's gradient ops.
Tensor input_gradient(const std::function<Tensor(const Tensor&)>& op, const Tensor& x, const Tensor& dy);
/// The attrs struct of a kernel, from strings and lists of strings under the kernel's own names.
std::any kernel_attrs(std::string_view kernel, const Attrs& attrs);

}  // namespace fragflow
