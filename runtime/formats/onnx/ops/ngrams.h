#pragma once

#include "runtime/formats/onnx/ops/op_table.h"

namespace fragflow {

/// The op `TfIdfVectorizer` on integers. It looks up the n-grams on the host, and counts and weighs them in shaders.
OnnxOp onnx_tf_idf(const OnnxNode& node);

}  // namespace fragflow
