#pragma once

#include <map>
#include <string>

#include "fragflow/backend_options.h"
#include "fragflow/dtype.h"

// The names by which flags and Python's arguments choose an enumerator.

namespace fragflow::tools {

inline const std::map<std::string, Precision> kPrecisionNames{
    {"auto", Precision::automatic}, {"full", Precision::full}, {"half", Precision::half}};

inline const std::map<std::string, Stage> kStageNames{
    {"auto", Stage::automatic}, {"fragment", Stage::fragment}, {"compute", Stage::compute}};

inline const std::map<std::string, DType> kShaderOutputNames{
    {"float32", DType::float32}, {"int32", DType::int32}, {"bool", DType::boolean}};

}  // namespace fragflow::tools
