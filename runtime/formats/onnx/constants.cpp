#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "runtime/formats/onnx/network.h"

// A file does not say which of its constants were once trained, nor whether a huge integer only means "to the end".
// Both are worked out here from the ops that read each constant.

namespace fragflow {
namespace {

bool is_onnx_op_among(const OnnxStep& step, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, step.key) > 0;
}

/// Whether the step only moves elements of this input to its outputs.
bool moves_onnx_input(const OnnxStep& step, std::size_t input) {
  return step.key == "Concat" || (input == 0 && is_onnx_op_among(step, {"Reshape", "Transpose", "Squeeze", "Unsqueeze",
                                                                        "Flatten", "Slice", "Split"}));
}

bool casts_onnx_input(const OnnxStep& step, std::size_t input) {
  return input == 0 && is_onnx_op_among(step, {"Cast", "CastLike"});
}

/// Whether an integer of this input may come out of the step as it is.
bool passes_on_onnx_input(const OnnxStep& step, std::size_t input) {
  return moves_onnx_input(step, input) || casts_onnx_input(step, input) || step.key == "Where" ||
         (input == 0 && is_onnx_op_among(step, {"Gather", "Expand"}));
}

/// Whether a short list of integers reaches an end of int32's range.
bool holds_huge_integer(const OnnxTensor& tensor, OnnxTensorReader& reader) {
  using Limits = std::numeric_limits<std::int32_t>;
  if (tensor.type != OnnxType::int64 || tensor.shape.elements() > kMaxHostElements) return false;
  reader.check(tensor);
  return std::ranges::any_of(reader.read(tensor, {.clamps_above = true, .clamps_below = true}).ints,
                             [](std::int32_t value) { return value == Limits::min() || value == Limits::max(); });
}

class OnnxConstantPlanner {
 public:
  OnnxConstantPlanner(std::vector<OnnxValue>& values, OnnxTensorReader& reader)
      : values_{values}, facts_(values.size()) {
    for (std::size_t id = 0; id < values.size(); ++id) {
      if (!values[id].constant) continue;
      const OnnxTensor& tensor = values[id].constant->tensor;
      facts_[id].is_weight =
          dtype_of(values[id].type) == DType::float32 && tensor.shape.rank() > 0 && tensor.shape.elements() > 0;
      facts_[id].is_huge = within_onnx(values[id], [&] { return holds_huge_integer(tensor, reader); });
    }
  }

  /// Finds the values that are weights in another shape, those that are products with one, and the huge integers.
  void look_forward(const OnnxBody& body) {
    for (const OnnxStep& step : body.steps) {
      for (const OnnxBody& inner : step.bodies) look_forward(inner);
      Facts given;
      if (moves_onnx_input(step, 0) || casts_onnx_input(step, 0)) {
        const auto end = step.key == "Concat" ? step.inputs.end() : step.inputs.begin() + 1;
        given.is_weight = std::all_of(step.inputs.begin(), end, [&](OnnxId id) { return is_weight(id); });
      } else if (is_onnx_op_among(step, {"Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum"})) {
        given.lacks_bias =
            !step.node.has_input(2) && std::ranges::any_of(step.inputs, [&](OnnxId id) { return is_weight(id); });
      }
      for (std::size_t input = 0; input < step.inputs.size(); ++input)
        given.is_huge |= is_huge(step.inputs[input]) && passes_on_onnx_input(step, input);
      for (const OnnxId output : step.outputs) {
        if (output != kNoOnnxValue) facts_[output] = given;
      }
    }
  }

  /// Tells each value what its readers need of it.
  void look_back(const OnnxBody& body) {
    for (const OnnxId output : body.outputs) read(output, {});
    for (auto step = body.steps.rbegin(); step != body.steps.rend(); ++step) {
      for (const OnnxBody& inner : step->bodies) look_back(inner);
      for (std::size_t input = 0; input < step->inputs.size(); ++input) {
        const OnnxId id = step->inputs[input];
        if (id == kNoOnnxValue) continue;
        if (is_weight(id) && trains(*step, input)) values_[id].is_parameter = true;
        OnnxDecoding wanted = clamping(*step, input);
        if (values_[id].constant && step->filter.input == static_cast<int>(input)) {
          wanted.axes = step->filter.axes(values_[id].constant->tensor.shape.rank());
        }
        read(id, wanted);
      }
    }
  }

 private:
  struct Facts {
    /// Whether it is made of float constants with axes, which were at most moved around.
    bool is_weight = false;
    /// Whether it is a product with a weight, to which no bias was added.
    bool lacks_bias = false;
    /// Whether it is known to take integers from a constant that has one outside int32's range.
    bool is_huge = false;
    bool clamps_above = true;
    bool clamps_below = true;
  };

  bool is_weight(OnnxId id) const { return id != kNoOnnxValue && facts_[id].is_weight; }
  bool is_huge(OnnxId id) const { return id != kNoOnnxValue && facts_[id].is_huge; }

  /// The input of a Min or a Max that must be exact, so that the result is exact whatever the others were clamped to.
  std::size_t exact_input(const OnnxStep& step) const {
    const auto found = std::ranges::find_if_not(step.inputs, [&](OnnxId id) { return is_huge(id); });
    return found == step.inputs.end() ? 0 : found - step.inputs.begin();
  }

  bool trains(const OnnxStep& step, std::size_t input) const {
    if (moves_onnx_input(step, input) || casts_onnx_input(step, input)) {
      return std::ranges::any_of(step.outputs, [&](OnnxId id) { return is_weight(id) && values_[id].is_parameter; });
    }
    if (step.key == "Add") return facts_[step.inputs[1 - input]].lacks_bias;
    // A vector that is indexed is no embedding table.
    const OnnxConstant* constant = values_[step.inputs[input]].constant.get();
    if (step.key == "Gather" && constant != nullptr && constant->tensor.shape.rank() < 2) return false;
    return step.row != nullptr && std::ranges::count(step.row->parameters, input) > 0;
  }

  /// On which sides the step gives the same for an integer outside int32's range as for the end of that range.
  OnnxDecoding clamping(const OnnxStep& step, std::size_t input) const {
    const auto sides = [](bool above, bool below) {
      return OnnxDecoding{.clamps_above = above, .clamps_below = below};
    };
    const bool is_limit = (step.key == "Loop" && input == 0) || (step.key == "NonMaxSuppression" && input == 2);
    if (is_limit || (step.key == "Slice" && input > 0 && input != 3)) return sides(true, true);
    OnnxDecoding later = sides(true, true);
    for (const OnnxId output : step.outputs) {
      if (output == kNoOnnxValue) continue;
      later.clamps_above &= facts_[output].clamps_above && values_[output].type == OnnxType::int64;
      later.clamps_below &= facts_[output].clamps_below && values_[output].type == OnnxType::int64;
    }
    if (is_onnx_op_among(step, {"Min", "Max"}) && input == exact_input(step)) return later;
    if (step.key == "Min" || (step.key == "Clip" && input == 2)) return sides(true, later.clamps_below);
    if (step.key == "Max" || (step.key == "Clip" && input == 1)) return sides(later.clamps_above, true);
    return passes_on_onnx_input(step, input) ? later : sides(false, false);
  }

  void read(OnnxId id, const OnnxDecoding& wanted) {
    Facts& facts = facts_[id];
    facts.clamps_above &= wanted.clamps_above;
    facts.clamps_below &= wanted.clamps_below;
    OnnxConstant* constant = values_[id].constant.get();
    if (constant == nullptr) return;
    OnnxDecoding& decoding = constant->decoding;
    decoding.clamps_above = facts.clamps_above;
    decoding.clamps_below = facts.clamps_below;
    if (!std::exchange(constant->is_read, true)) decoding.axes = wanted.axes;
    if (decoding.axes != wanted.axes) decoding.axes.clear();
  }

  std::vector<OnnxValue>& values_;
  std::vector<Facts> facts_;
};

/// Finds the values that are read in a subgraph which an op of the table calls. The op's function hides that subgraph
/// from the executor, so its constants cannot be variables.
void find_callee_constants(const OnnxBody& body, bool is_called, std::set<OnnxId>& found) {
  if (is_called) found.insert(body.outputs.begin(), body.outputs.end());
  for (const OnnxStep& step : body.steps) {
    if (is_called) found.insert(step.inputs.begin(), step.inputs.end());
    for (const OnnxBody& inner : step.bodies) find_callee_constants(inner, is_called || inner.callee, found);
  }
}

}  // namespace

void plan_onnx_constants(OnnxNetwork& network, OnnxTensorReader& reader) {
  OnnxConstantPlanner planner{network.values, reader};
  planner.look_forward(network.main);
  planner.look_back(network.main);
  std::set<OnnxId> fixed;
  find_callee_constants(network.main, false, fixed);
  std::map<std::string, int> names;
  for (OnnxValue& value : network.values) {
    if (!value.constant || !value.constant->is_read) continue;
    OnnxConstant& constant = *value.constant;
    within_onnx(value, [&] {
      reader.check(constant.tensor);
      if (const auto& by = constant.decoding.dequantization) {
        reader.check(by->scale);
        if (by->zero_point) reader.check(*by->zero_point);
      }
    });
    const bool is_weight = value.is_parameter || constant.tensor.shape.elements() > kMaxHostElements;
    if (!is_weight || dtype_of(value.type) != DType::float32 || constant.source.empty() || fixed.contains(value.root)) {
      continue;
    }
    // Two subgraphs may use one name.
    constant.weight_name = value.name;
    while (!names.try_emplace(constant.weight_name).second) {
      constant.weight_name = fmt::format("{}_{}", value.name, ++names[value.name]);
    }
  }
}

}  // namespace fragflow
