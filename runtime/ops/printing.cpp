#include <algorithm>
#include <ostream>

#include "base/errors.h"
#include "fragflow/tensor.h"

namespace fragflow {
namespace {

/// A tensor with more values than this shows only `kEdgeItems` from each end of its long axes.
constexpr int kMostPrintedInFull = 200;
constexpr int kEdgeItems = 3;

std::string printed(float value) { return fmt::format("{:.6g}", value); }
std::string printed(std::int32_t value) { return std::to_string(value); }
std::string printed(bool value) { return value ? "true" : "false"; }
std::string printed(std::complex<float> value) { return fmt::format("{:.6g}{:+.6g}i", value.real(), value.imag()); }

/// Lays out nested brackets as NumPy does, with the values aligned in columns.
template <Element T>
class TensorPrinter {
 public:
  explicit TensorPrinter(const Tensor& tensor) : shape_{tensor.shape()}, values_{tensor.to_vector<T>()} {}

  std::string text() {
    block(0, 0);  // Finds the width of the columns.
    return block(0, 0);
  }

 private:
  std::string block(int axis, std::size_t index) {
    if (axis == shape_.rank()) {
      const std::string value = printed(static_cast<T>(values_[index]));
      width_ = std::max(width_, value.size());
      return std::string(width_ - value.size(), ' ') + value;
    }
    const int length = shape_[axis];
    const int axes_within = shape_.rank() - 1 - axis;
    const std::string separator =
        axes_within == 0 ? ", " : (axes_within == 1 ? ",\n" : ",\n\n") + std::string(axis + 1, ' ');
    std::string text = "[";
    for (int i = 0; i < length; ++i) {
      if (i > 0) text += separator;
      if (i == kEdgeItems && length > 2 * kEdgeItems && values_.size() > kMostPrintedInFull) {
        text += "..." + separator;
        i = length - kEdgeItems;
      }
      text += block(axis + 1, index * length + i);
    }
    return text + "]";
  }

  Shape shape_;
  std::vector<T> values_;
  std::size_t width_ = 0;
};

std::string printed_values(const Tensor& tensor) {
  if (tensor.elements() == 0) return "[]";
  if (tensor.dtype() == DType::int32) return TensorPrinter<std::int32_t>{tensor}.text();
  if (tensor.dtype() == DType::boolean) return TensorPrinter<bool>{tensor}.text();
  if (tensor.dtype() == DType::complex64) return TensorPrinter<std::complex<float>>{tensor}.text();
  return TensorPrinter<float>{tensor}.text();
}

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  const char separator = tensor.rank() > 1 && tensor.elements() > 0 ? '\n' : ' ';
  return fmt::format("{}{}{}{}", tensor.dtype(), tensor.shape(), separator, printed_values(tensor));
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) { return out << to_string(tensor); }

}  // namespace fragflow
