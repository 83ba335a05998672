#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "fragflow/gpgpu_program.h"

namespace fragflow {
namespace {

template <typename T, std::size_t Capacity>
std::size_t copy_shader_words(std::span<const T> list, std::array<std::int32_t, Capacity>& words) {
  if (list.empty() || list.size() > Capacity) {
    throw invalid_argument("a shader parameter has {} items, expected 1 to {}", list.size(), Capacity);
  }
  std::transform(list.begin(), list.end(), words.begin(), [](T item) { return std::bit_cast<std::int32_t>(item); });
  return list.size();
}

}  // namespace

ShaderValue::ShaderValue(bool value) : type_{Type::boolean}, words_{value ? 1 : 0} {}

ShaderValue::ShaderValue(int value) : type_{Type::integer}, words_{value} {}

ShaderValue::ShaderValue(float value) : type_{Type::real}, words_{std::bit_cast<std::int32_t>(value)} {}

ShaderValue::ShaderValue(std::span<const int> list) : type_{Type::integer}, is_list_{true} {
  size_ = copy_shader_words(list, words_);
}

ShaderValue::ShaderValue(std::span<const float> list) : type_{Type::real}, is_list_{true} {
  size_ = copy_shader_words(list, words_);
}

}  // namespace fragflow
