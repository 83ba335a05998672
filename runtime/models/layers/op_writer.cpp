#include "runtime/models/layers/op_writer.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "base/errors.h"

namespace fragflow {
namespace {

struct KerasActivation {
  std::string_view name;
  /// The op that it is, if there is no `write`.
  std::string_view op{};
  Edge (*write)(const OpWriter& ops, Edge x) = nullptr;
  bool portable = true;
};

/// `clip(x / 6 + 0.5, 0, 1)`.
Edge write_ramp(const OpWriter& ops, Edge x) { return ops.multiply(ops.op("Relu6", {ops.add(x, 3.0F)}), 1.0F / 6); }

/// GELU's approximation by tanh.
Edge write_tanh_gelu(const OpWriter& ops, Edge x) {
  const float scale = std::sqrt(2 / std::numbers::pi_v<float>);
  const Edge slope = ops.add(ops.multiply(ops.op("Square", {x}), 0.044715F * scale), scale);
  return ops.multiply(x, ops.add(ops.multiply(ops.op("Tanh", {ops.multiply(x, slope)}), 0.5F), 0.5F));
}

constexpr KerasActivation kKerasActivations[] = {
    {"linear", {}, [](const OpWriter&, Edge x) { return x; }},
    {"relu", "Relu"},
    {"relu6", "Relu6"},
    {"elu", "Elu"},
    {"selu", "Selu"},
    {"sigmoid", "Sigmoid"},
    {"tanh", "Tanh"},
    {"softplus", "Softplus"},
    {"softmax", "Softmax"},
    {"log_softmax", "LogSoftmax"},
    {"exponential", "Exp", nullptr, false},
    {"leaky_relu",
     {},
     [](const OpWriter& ops, Edge x) {
       return ops.op("LeakyRelu", {x}, {{"alpha", 0.2F}});
     },
     false},
    {"softsign",
     {},
     [](const OpWriter& ops, Edge x) {
       return ops.op("RealDiv", {x, ops.add(ops.op("Abs", {x}), 1.0F)});
     }},
    {"swish", {}, [](const OpWriter& ops, Edge x) { return ops.multiply(x, ops.op("Sigmoid", {x})); }},
    {"mish",
     {},
     [](const OpWriter& ops, Edge x) { return ops.multiply(x, ops.op("Tanh", {ops.op("Softplus", {x})})); }},
    {"gelu",
     {},
     [](const OpWriter& ops, Edge x) {
       const Edge erf = ops.op("Erf", {ops.multiply(x, 1 / std::numbers::sqrt2_v<float>)});
       return ops.multiply(x, ops.add(ops.multiply(erf, 0.5F), 0.5F));
     }},
    {"hard_sigmoid", {}, [](const OpWriter& ops, Edge x) { return write_ramp(ops, ops.multiply(x, 1.2F)); }},
    {"gelu_new", {}, write_tanh_gelu, false},
    {"hard_sigmoid_keras3", {}, write_ramp, false},
    {"hard_swish", {}, [](const OpWriter& ops, Edge x) { return ops.multiply(x, write_ramp(ops, x)); }, false},
};

const KerasActivation& find_keras_activation(std::string_view name) {
  for (const KerasActivation& activation : kKerasActivations) {
    if (activation.name == name) return activation;
  }
  throw unimplemented("the activation {:.80} is unknown", name);
}

}  // namespace

Edge OpWriter::op(std::string name, const std::vector<Input>& inputs, Attrs attrs) const {
  std::vector<Edge> edges;
  for (const Input& input : inputs) {
    const Edge* edge = std::get_if<Edge>(&input);
    edges.push_back(edge != nullptr ? *edge : graph_.constant(HostTensor::scalar(std::get<float>(input))));
  }
  return graph_.add(std::move(name), std::move(edges), std::move(attrs));
}

Edge OpWriter::cast(Edge x, DType from, DType to) const {
  return from == to ? x : op("Cast", {x}, {{"SrcT", from}, {"DstT", to}});
}

Edge OpWriter::reduce(std::string name, Edge x, std::vector<int> axes, bool keep_dims) const {
  return op(std::move(name), {x, list(std::move(axes))}, {{"keep_dims", keep_dims}});
}

Edge OpWriter::project(Edge x, int rank, Edge matrix) const {
  return op(rank == 2 ? "MatMul" : "BatchMatMulV2", {x, matrix});
}

Edge OpWriter::move_axis(Edge x, int rank, int from, int to) const {
  if (from == to) return x;
  std::vector<int> perm(rank);
  std::iota(perm.begin(), perm.end(), 0);
  perm.erase(perm.begin() + from);
  perm.insert(perm.begin() + to, from);
  return transpose(x, std::move(perm));
}

Edge OpWriter::concat(const std::vector<Edge>& parts, int axis) const {
  if (parts.size() == 1) return parts[0];
  std::vector<Input> inputs(parts.begin(), parts.end());
  inputs.emplace_back(integer(axis));
  return op("ConcatV2", inputs, {{"N", static_cast<int>(parts.size())}});
}

std::vector<Edge> OpWriter::split(Edge x, int count, int axis) const {
  return outputs_of_node(op("Split", {integer(axis), x}, {{"num_split", count}}), count);
}

Edge OpWriter::lengths(Edge x, int first, int last) const {
  return op("Slice", {op("Shape", {x}), list({first}), list({last - first})});
}

Edge OpWriter::activate(Edge x, std::string_view name) const {
  const KerasActivation& activation = find_keras_activation(name);
  return activation.write != nullptr ? activation.write(*this, x) : op(std::string{activation.op}, {x});
}

bool is_portable_activation(std::string_view name) { return find_keras_activation(name).portable; }

std::vector<Edge> outputs_of_node(Edge first, int count) {
  std::vector<Edge> edges(count, first);
  for (int i = 0; i < count; ++i) edges[i].output = i;
  return edges;
}

}  // namespace fragflow
