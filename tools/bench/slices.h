#pragma once

#include <iosfwd>
#include <vector>

#include "fragflow/backend.h"

namespace fragflow::tools {

/// `fragflow bench --slices`: how well runs that are spread over frames keep to their budget. With no files, it takes
/// models of its own.
void run_slices_bench(const Backend& backend, const std::vector<FilePath>& files, std::ostream& out);

}  // namespace fragflow::tools
