#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fragflow {

inline constexpr std::int64_t kMaxLabelBytes = std::int64_t{1} << 24;
inline constexpr int kMaxLabels = 1 << 20;

/// `load_labels`, from memory.
std::vector<std::string> decode_labels(std::string_view text);

}  // namespace fragflow
