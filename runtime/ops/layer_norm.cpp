#include "fragflow/elementwise.h"
#include "programs/layer_norm_gradient.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/ops/batch_norm.h"
#include "runtime/ops/contract.h"
#include "runtime/ops/row_norm.h"
#include "runtime/ops/views.h"

namespace fragflow {
namespace {

Tensor composed_layer_norm(const Tensor& x, const Tensor& scale, const Tensor& offset,
                           const LayerNormOptions& options) {
  const auto [mean, variance] = moments(x, options.axes, true);
  return batch_norm(x, mean, variance, scale, offset, {.epsilon = options.epsilon});
}

Tensor layer_norm_kernel(const Tensor& x, const Tensor& scale, const Tensor& offset, const BatchNormAttrs& attrs) {
  Formula y{.code = "result = value;"};
  add_optional_operand(y, {"scale", scale}, "result *= scale;");
  add_optional_operand(y, {"offset", offset}, "result += offset;");
  const Tensor normal = normalize_rows(x, RowNorm::standardized, &y, attrs.epsilon);
  return normal.defined() ? normal : composed_layer_norm(x, scale, offset, {.epsilon = attrs.epsilon});
}

Shape layer_rows(const Tensor& x) { return {span_of(x.shape(), 0, x.rank() - 1), x.shape()[-1]}; }

TensorType layer_factors_type(const Tensor& x) { return {DType::float32, {layer_rows(x)[0], 4}}; }

Tensor layer_factors_kernel(const Tensor& x, const Tensor& dy, const Tensor& scale, const BatchNormAttrs& attrs) {
  return run(LayerNormFactorsProgram{layer_rows(x), attrs.epsilon}, {x, dy, scale});
}

Tensors layer_dx_kernel(const OpCall& call) {
  const Tensor& x = call.inputs[0];
  return {run(LayerNormBackpropProgram{layer_rows(x)}, call.inputs, call.epilogue, x.shape())};
}

TensorTypes layer_sums_types(const Tensor& x) { return TensorTypes(2, {DType::float32, {x.shape()[-1]}}); }

Tensors layer_sums_kernel(const Tensors& inputs) {
  const Shape rows = layer_rows(inputs[0]);
  const Split split = split_steps(tuning_of(inputs[0]), 2 * texels_for(rows[1]), rows[0], kLongestRow);
  const Tensor both = run_in_parts(LayerNormSumsProgram{rows, split}, inputs, {2, rows[1]});
  return evaluate_all({.operands = {{"first", both, 0}, {"second", both, 1}},
                       .code = "dscale = first; doffset = second;",
                       .results = {{"dscale"}, {"doffset"}}});
}

constexpr OpDef kLayerFactors{.name = "_LayerNormFactors",
                              .inputs = {"x", "dy", "scale"},
                              .infer = infer<layer_factors_type>,
                              .run = kernel<layer_factors_kernel>,
                              .width = WidthRule::widens};

constexpr OpDef kLayerDx{.name = "_LayerNormDx",
                         .inputs = {"x", "dy", "scale", "factors"},
                         .infer = same_as_input,
                         .run = kernel<layer_dx_kernel>,
                         .width = WidthRule::narrows,
                         .fusion = Fusion::takes_epilogue};

constexpr OpDef kLayerSums{.name = "_LayerNormSums",
                           .inputs = {"x", "dy", "factors"},
                           .infer = infer<layer_sums_types>,
                           .run = kernel<layer_sums_kernel>,
                           .width = WidthRule::widens};

/// Whether the three ops above can serve. They have no gradients themselves, and take only vectors for scale and
/// offset.
bool takes_layer_programs(const Backprop& g) {
  const Tensor& x = g.saved("x");
  const auto is_vector = [&](std::string_view name) {
    return g.count(name) == 0 || g.shape(name) == Shape{x.shape()[-1]};
  };
  return x.elements() > 0 && texels_for(x.shape()[-1]) <= kLongestRow && is_vector("scale") && is_vector("offset") &&
         !is_watched(g.dy) && !is_watched(x) && !is_watched(g.saved("scale"));
}

/// For x, scale or offset, in recorded ops. The tape sums the last two.
Tensor composed_layer_gradient(const Backprop& g) {
  if (g.position == 2) return g.dy;
  const MomentsResult row = moments(g.saved("x"), -1, true);
  const Tensor inverse = rsqrt(row.variance + g.attrs<BatchNormAttrs>().epsilon);
  const Tensor normal = (widen(g.saved("x")) - row.mean) * inverse;
  if (g.position == 1) return g.dy * normal;
  const Tensor scaled = g.count("scale") > 0 ? widen(g.dy) * g.saved("scale") : g.dy;
  return inverse * (scaled - mean(scaled, -1, true) - normal * mean(scaled * normal, -1, true));
}

// `g.shared` holds the scale and the factors of each row, and from the first time that they are needed, dscale and
// doffset.
Tensor layer_norm_gradient(const Backprop& g) {
  if (!takes_layer_programs(g)) return composed_layer_gradient(g);
  const Tensor& x = g.saved("x");
  if (g.shared.empty()) {
    const Tensor scale = g.count("scale") > 0 ? g.saved("scale") : x.backend().ones({x.shape()[-1]});
    g.shared = {scale, apply_op(kLayerFactors, {x, g.dy, scale}, g.attrs<BatchNormAttrs>())};
  }
  if (g.position == 0) return apply_op(kLayerDx, {x, g.dy, g.shared[0], g.shared[1]});
  if (g.shared.size() == 2) {
    for (const Tensor& sums : apply_all(kLayerSums, {x, g.dy, g.shared[1]})) g.shared.push_back(sums);
  }
  return g.shared[1 + g.position];
}

}  // namespace

constexpr OpDef kLayerNorm{.name = "layer_norm",
                           .inputs = {"x", "scale?", "offset?"},
                           .infer = normalized_type,
                           .run = kernel<layer_norm_kernel>,
                           .gradients = {{"x", {"x", "scale"}, layer_norm_gradient},
                                         {"scale", {"x", "scale"}, layer_norm_gradient},
                                         {"offset", {"x", "scale"}, layer_norm_gradient}},
                           .width = WidthRule::follows};

Tensor layer_norm(const Tensor& x, const Tensor& scale, const Tensor& offset, const LayerNormOptions& options) {
  // A graph gets the one op from a pass, and so is saved in ops that other runtimes have.
  if (tracing().recorder == nullptr && x.dtype() == DType::float32 && is_last_axis(options.axes, x.rank())) {
    return apply_op(kLayerNorm, {x, scale, offset}, BatchNormAttrs{options.epsilon});
  }
  try {
    return composed_layer_norm(x, scale, offset, options);
  } catch (const Error& error) {
    throw within("layer_norm", error);
  }
}

}  // namespace fragflow
