#pragma once

#include "fragflow/model.h"
#include "tools/commands.h"

namespace fragflow::tools {

/// Reads the files of `--input`. An image gets the size, the channels and the range of values that its input takes.
NamedTensors load_model_inputs(const Model& model, const RunCommand& command);

}  // namespace fragflow::tools
