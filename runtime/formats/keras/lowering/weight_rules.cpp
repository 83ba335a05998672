#include "runtime/formats/keras/lowering/weight_rules.h"

#include "fragflow/elementwise.h"
#include "fragflow/initializers.h"
#include "fragflow/reduce.h"
#include "runtime/formats/keras/layer_def.h"

namespace fragflow {
namespace {

/// Such as "recurrent_regularizer" for the weight "recurrent_kernel". "query/kernel" has the rules of a kernel, and
/// "lora_kernel_a" its regularizer.
std::string weight_rule_key(std::string_view weight, std::string_view rule) {
  weight = weight.substr(weight.rfind('/') + 1);
  if (weight.starts_with("lora_") && rule == "regularizer") weight = weight.substr(5, weight.rfind('_') - 5);
  return fmt::format("{}_{}", weight.substr(0, weight.find("_kernel")), rule);
}

WeightRule unknown_weight_rule(const std::string& key, const std::string& kind) {
  return [=](const Tensor&) -> Tensor { throw unimplemented("the {} {:.80} is unknown", key, kind); };
}

Tensor draw_weight(const Backend& backend, const SettingsReader& settings, const WeightRequest& request) {
  using Named = Tensor (*)(const Backend&, const Shape&, const InitializerOptions&);
  constexpr std::pair<std::string_view, Named> kNamed[] = {
      {"glorot_uniform", glorot_uniform}, {"glorot_normal", glorot_normal}, {"he_uniform", he_uniform},
      {"he_normal", he_normal},           {"lecun_uniform", lecun_uniform}, {"lecun_normal", lecun_normal},
      {"orthogonal", orthogonal}};
  const std::string key = weight_rule_key(request.name, "initializer");
  const std::string kind = keras_snake_case(settings.text(key, request.initializer));
  const auto number = [&](std::string_view name, double fallback) {
    return settings.number(fmt::format("{}.{}", key, name), fallback);
  };
  for (const auto& [name, draw] : kNamed) {
    if (kind == name) return draw(backend, request.shape, {});
  }
  if (kind == "zeros" || kind == "ones") return backend.full(request.shape, kind == "ones" ? 1 : 0);
  if (kind == "constant") return backend.full(request.shape, number("value", 0));
  if (kind == "random_uniform") {
    return backend.random_uniform(request.shape, {.low = number("minval", -0.05), .high = number("maxval", 0.05)});
  }
  if (kind != "random_normal" && kind != "truncated_normal") throw unimplemented("the {} {} is unknown", key, kind);
  const NormalOptions normal{.mean = number("mean", 0), .stddev = number("stddev", 0.05)};
  return kind == "random_normal" ? backend.random_normal(request.shape, normal)
                                 : backend.truncated_normal(request.shape, normal);
}

}  // namespace

Tensor draw_initial_weight(const Backend& backend, const SettingsReader& settings, const WeightRequest& request) {
  const Tensor drawn = draw_weight(backend, settings, request);
  return request.adjust ? request.adjust(drawn) : drawn;
}

WeightRule l1_l2_penalty(float l1, float l2) {
  return [l1, l2](const Tensor& w) {
    if (l1 == 0) return sum(square(w)) * l2;
    return l2 == 0 ? sum(abs(w)) * l1 : sum(abs(w) * l1 + square(w) * l2);
  };
}

WeightRule read_regularizer(const SettingsReader& settings, std::string_view weight) {
  const std::string key = weight_rule_key(weight, "regularizer");
  if (!settings.has(key) && !settings.has(key + ".l1") && !settings.has(key + ".l2")) return {};
  const std::string kind = settings.text(key, "L1L2");
  const std::string plain = keras_snake_case(kind);
  if (plain != "l1" && plain != "l2" && plain != "l1l2") return unknown_weight_rule(key, kind);
  settings.note(key, "L1L2");
  const float l1 = settings.number(key + ".l1", plain == "l1" ? 0.01 : 0);
  const float l2 = settings.number(key + ".l2", plain == "l2" ? 0.01 : 0);
  return l1_l2_penalty(l1, l2);
}

WeightRule read_constraint(const SettingsReader& settings, std::string_view weight) {
  const std::string key = weight_rule_key(weight, "constraint");
  if (!settings.has(key)) return {};
  const std::string kind = settings.text(key);
  if (kind == "NonNeg") return relu;
  if (kind != "MaxNorm" && kind != "UnitNorm" && kind != "MinMaxNorm") return unknown_weight_rule(key, kind);

  // Each moves a norm a share of the way into a range.
  const bool is_range = kind == "MinMaxNorm";
  const float most = kind == "UnitNorm" ? 1 : settings.number(key + ".max_value", is_range ? 1 : 2);
  const float least = is_range ? settings.number(key + ".min_value", 0) : kind == "UnitNorm" ? 1 : 0;
  const float share = is_range ? settings.number(key + ".rate", 1) : 1;
  const std::vector<int> axes = settings.integers(key + ".axis", SettingsReader::kAnyInt, 0);
  return [=](const Tensor& w) {
    const Tensor norms = sqrt(sum(square(w), axes, true));
    const Tensor clipped = clip(norms, least, most);
    return w * ((share == 1 ? clipped : clipped * share + norms * (1 - share)) / (norms + 1e-7));
  };
}

}  // namespace fragflow
