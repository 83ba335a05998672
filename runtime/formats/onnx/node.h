#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/backend/host_tensor.h"
#include "runtime/formats/onnx/element_type.h"

namespace fragflow {

/// An attribute that is a tensor.
struct OnnxTensorAttr {
  OnnxType type;
  HostTensor values;
};

/// An attribute that is a graph, for an op's function to call on tensors, traced or not.
using OnnxSubgraph = std::function<Tensors(const Tensors& arguments)>;

/// A node of an ONNX file, as a row of the op table sees it. It lives only while the row's functions are called, so an
/// op copies what it needs. The loader refuses a node with an attribute that they did not read.
class OnnxNode {
 public:
  using Attr = std::variant<std::int64_t, float, std::string, OnnxTensorAttr, OnnxSubgraph, std::vector<std::int64_t>,
                            std::vector<float>, std::vector<std::string>>;

  std::string op;
  /// Empty for the standard one.
  std::string domain;
  /// The version of that domain which the file imports.
  int opset = 0;
  /// One for each input that the node lists.
  std::vector<OnnxType> input_types;
  /// One for each output that the node lists: whether it has a name.
  std::vector<bool> wanted;

  void set(std::string name, Attr value);

  int inputs() const { return static_cast<int>(input_types.size()); }
  int outputs() const { return static_cast<int>(wanted.size()); }
  /// These three take any index.
  OnnxType type(int input) const { return input < inputs() ? input_types[input] : OnnxType::undefined; }
  bool has_input(int input) const { return type(input) != OnnxType::undefined; }
  bool wants(int output) const { return output < outputs() && wanted[output]; }

  /// Whether it has the attribute. That does not count as reading it.
  bool has(std::string_view name) const { return attrs_.contains(name); }

  /// An attribute that must be there. `T` is one of `Attr`'s types, or int, bool, `OnnxType` or `std::vector<int>`, for
  /// which a number out of range is refused.
  template <typename T>
  T get(std::string_view name) const;
  template <typename T>
  T get(std::string_view name, const T& fallback) const {
    return has(name) ? get<T>(name) : fallback;
  }
  template <typename T>
  std::optional<T> find(std::string_view name) const {
    return has(name) ? std::optional{get<T>(name)} : std::nullopt;
  }
  /// A string that must be one of `choices`, of which the first is the default. Gives that choice.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  /// Accepts attributes that cannot change a result here, such as a hint or the precision of a sum.
  void ignore(std::initializer_list<std::string_view> names) const;

  /// Throws if an attribute was neither read nor ignored.
  void expect_all_read() const;

 private:
  struct Entry {
    Attr value;
    mutable bool was_read = false;
  };

  std::map<std::string, Entry, std::less<>> attrs_;
};

}  // namespace fragflow
