#include <nlohmann/json.hpp>

#include <algorithm>

#include "runtime/backend/tensors.h"
#include "runtime/files/json.h"
#include "runtime/formats/keras/layers/operations.h"
#include "runtime/formats/keras/topology/keras_json.h"
#include "runtime/formats/tfjs/attr_json.h"
#include "runtime/formats/tfjs/ops/op_table.h"
#include "runtime/formats/tfjs/source_node.h"
#include "runtime/graph/staging.h"
#include "runtime/graph/tracer.h"

// The layer that an op of TensorFlow became up to version 2.3. It holds a NodeDef, and constants by their places.

namespace fragflow {
namespace {

/// The op needs real shapes, so it is tried with two values for all unknown lengths. Where the results differ, their
/// lengths are unknown.
TensorTypes probe_result_types(const Composite& op, const Tensors& inputs) {
  TensorTypes types;
  const bool has_unknown = !std::ranges::all_of(inputs, [](const Tensor& x) { return is_known(x.shape()); });
  for (const int sample : {24, 48}) {
    Tracer trial = Tracer::nested();
    Tensors samples;
    for (const Tensor& x : inputs) {
      std::vector<int> dims = x.shape().dims();
      std::ranges::replace(dims, kUnknownLength, sample);
      samples.push_back(is_on_host(x) ? x : trial.argument(TensorType{x.dtype(), dims}));
    }
    const Tensors results = op.function(samples);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (i == types.size()) types.push_back({results[i].dtype(), results[i].shape()});
      for (int axis = 0; axis < results[i].rank(); ++axis) {
        if (types[i].shape[axis] != results[i].shape()[axis]) types[i].shape[axis] = kUnknownLength;
      }
    }
    if (!has_unknown) break;
  }
  return types;
}

/// The call's tensors, with the constants put in at their places.
Flows node_layer_inputs(const LayerContext& l) {
  Flows inputs = l.call.positional();
  for (int place = 0; place <= std::ssize(inputs); ++place) {
    const Argument* given = l.call.find(std::to_string(place));
    if (given == nullptr) continue;
    inputs.insert(inputs.begin() + place, {l.constant(argument_values(*given))});
  }
  return inputs;
}

}  // namespace

Flows lower_node_layer(const LayerContext& l) {
  const nlohmann::json node = parse_json(l.settings.text("node_def"));
  const std::string name = text_member(node, "op");
  const auto row = op_table().find(name);
  if (row == op_table().end() || !row->second.make) throw unimplemented("the op {:.80} is unknown", name);
  const Attrs attrs = attrs_from_proto(proto_member(node, "attr"));
  const Flows inputs = node_layer_inputs(l);
  if (inputs.empty() || std::ssize(inputs) < row->second.inputs.least || std::ssize(inputs) > row->second.inputs.most) {
    throw invalid_argument("{} gets {} inputs, expected {}", name, inputs.size(), row->second.inputs.least);
  }
  if (name == "Shape") return shape_vector(inputs[0].values);
  if (name == "Pack") return stack_flows(inputs, attrs.get<int>("axis", 0));
  if (name == "Reshape") return reshape_by_lengths(inputs[0].values, as_lengths(inputs[1]));

  const auto function = [op = row->second.bind(attrs),
                         backend = l.constant(HostTensor::scalar(0)).backend()](Tensors in) {
    OpInputs values{backend, std::move(in)};
    return Tensors{op(values)};
  };
  Tensors values;
  for (const Flow& input : inputs) values.push_back(input.values);
  try {
    if (name == "StridedSlice" && !inputs[0].elements.empty()) {
      return rearranged(inputs[0], [&](const Tensor& x) { return function({x, values[1], values[2], values[3]})[0]; });
    }
    const Composite op{name, function, SourceNode{name, attrs}};
    Flows results;
    const bool is_constant = std::ranges::all_of(values, is_on_host);
    for (const Tensor& y :
         is_constant ? function(values) : once_shapes_are_known(op, values, probe_result_types(op, values))) {
      results.push_back({y});
    }
    return results;
  } catch (const NeedsValues&) {
    throw unimplemented("the shape of the result of {} depends on the values of its inputs", name);
  }
}

}  // namespace fragflow
