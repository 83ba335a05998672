#include <algorithm>

#include "fragflow/initializers.h"
#include "runtime/graph/staging.h"
#include "runtime/nn/module.h"
#include "runtime/nn/normalization.h"
#include "runtime/ops/batch_norm.h"

namespace fragflow::nn {
namespace {

Variable filled(const Module& place, std::string_view name, int channels, double value) {
  return place.variable(name, place.backend().full({channels}, value));
}

int channels_of(const Variable& scale) { return scale.value().shape()[0]; }

}  // namespace

LayerNorm::LayerNorm(const Module& place, int width, const NormOptions& options)
    : place{with_sizes(place, "LayerNorm", {{"width", width}})},
      scale{filled(place, "scale", width, 1)},
      offset{filled(place, "offset", width, 0)},
      options_{options} {}

Tensor LayerNorm::operator()(const Tensor& x) const {
  return run_module(place, "LayerNorm", x, channels_of(scale),
                    [&] { return layer_norm(x, scale, offset, {options_.epsilon}); });
}

RMSNorm::RMSNorm(const Module& place, int width, const NormOptions& options)
    : place{with_sizes(place, "RMSNorm", {{"width", width}})},
      scale{filled(place, "scale", width, 1)},
      options_{options} {}

Tensor RMSNorm::operator()(const Tensor& x) const {
  return run_module(place, "RMSNorm", x, channels_of(scale), [&] { return rms_norm(x, scale, {options_.epsilon}); });
}

GroupNorm::GroupNorm(const Module& place, int groups, int channels, const NormOptions& options)
    : place{with_sizes(place, "GroupNorm", {{"groups", groups}, {"channels", channels}})},
      scale{filled(place, "scale", channels, 1)},
      offset{filled(place, "offset", channels, 0)},
      groups_{groups},
      options_{options} {}

Tensor GroupNorm::operator()(const Tensor& x) const {
  return run_module(place, "GroupNorm", x, channels_of(scale),
                    [&] { return group_norm(x, groups_, scale, offset, {options_.epsilon}); });
}

BatchNorm::BatchNorm(const Module& place, int channels, const BatchNormModuleOptions& options)
    : place{with_sizes(place, "BatchNorm", {{"channels", channels}})},
      scale{filled(place, "scale", channels, 1)},
      offset{filled(place, "offset", channels, 0)},
      mean{filled(place, "mean", channels, 0)},
      variance{filled(place, "variance", channels, 1)},
      options_{options} {
  if (!(options.momentum >= 0 && options.momentum <= 1)) {
    throw invalid_argument("{}: momentum is {}, expected 0 to 1", describe_module(place, "BatchNorm"),
                           options.momentum);
  }
  const std::lock_guard lock{place.tree_->mutex};
  for (auto& [variable, is_trained] : place.tree_->entries)
    is_trained = is_trained && variable != mean && variable != variance;
}

Tensor BatchNorm::operator()(const Tensor& x, Mode mode) const {
  return run_module(place, "BatchNorm", x, channels_of(scale), [&] {
    if (FunctionTrace* trace = tracing().function) {
      for (const Variable& state : {mean, variance}) trace->mark_as_state(state);
    }
    const MeanPasser move_moments = moving_moments(x, mean, variance, options_.momentum, false);
    const auto inference = [&] { return folded_batch_norm(x, mean, variance, scale, offset, {options_.epsilon}); };
    const auto training = [&] { return batch_norm_by_batch(x, scale, offset, {options_.epsilon}, move_moments).y; };
    if (mode != Mode::either || tracing().recorder == nullptr) return by_mode(mode, inference, training);
    const Tensor frozen = inference();
    return in_training(frozen, training(), scale);
  });
}

Tensor Dropout::operator()(const Tensor& x, Mode mode) const {
  return by_mode(
      mode, [&] { return x; }, [&] { return dropout(x, rate); });
}

}  // namespace fragflow::nn
