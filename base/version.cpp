#include "fragflow/version.h"

namespace fragflow {

std::string_view version() { return FRAGFLOW_VERSION; }

}  // namespace fragflow
