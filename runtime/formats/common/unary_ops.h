#pragma once

#include <string_view>

#include "fragflow/elementwise.h"

namespace fragflow {

struct NamedUnaryOp {
  std::string_view name;
  Tensor (*function)(const Tensor&);
};

/// The ops of one input that have the same name and meaning in ONNX and in TensorFlow, and no attributes.
inline constexpr NamedUnaryOp kSharedUnaryOps[] = {
    {"Acos", acos},         {"Acosh", acosh},       {"Asin", asin},       {"Asinh", asinh}, {"Atan", atan},
    {"Atanh", atanh},       {"Ceil", ceil},         {"Cos", cos},         {"Cosh", cosh},   {"Erf", erf},
    {"Exp", exp},           {"Floor", floor},       {"Log", log},         {"Mish", mish},   {"Reciprocal", reciprocal},
    {"Relu", relu},         {"Round", round},       {"Sigmoid", sigmoid}, {"Sin", sin},     {"Sinh", sinh},
    {"Softplus", softplus}, {"Softsign", softsign}, {"Sqrt", sqrt},       {"Tan", tan},     {"Tanh", tanh},
};

}  // namespace fragflow
