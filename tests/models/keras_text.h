#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <vector>

#include "tests/models/model_support.h"

namespace fragflow::test {

/// A Functional model as Keras writes it, from an input x to the layer that was added last. In all its JSON, ' stands
/// for ", and `@name` or `@name:1` for a result of a layer.
class KerasText {
 public:
  KerasText(int version, std::string_view shape) : version_{version} {
    layers_.push_back(
        fmt::format("{{'class_name':'InputLayer','name':'x','config':{{'batch_input_shape':{}}}}}", shape));
  }

  /// `first` is all arguments by position in Keras 3, and in Keras 2 the items of the first.
  KerasText& add(std::string_view kind, std::string_view name, std::string_view config, std::string_view first,
                 std::string_view keywords = "", std::string_view more = "") {
    std::string node = fmt::format("{{'args':[{}],'kwargs':{{{}}}}}", linked(first, ""), linked(keywords, ""));
    if (version_ == 2) {
      node = linked(first, fmt::format(",{{{}}}", linked(keywords, "")));
      if (!kind.ends_with("Lambda") || first.find(',') != first.npos) node = '[' + node + ']';
    }
    layers_.push_back(fmt::format("{{{}'class_name':'{}','name':'{}','config':{{{}}},'inbound_nodes':[{}]}}", more,
                                  kind, name, config, node));
    last_ = name;
    return *this;
  }

  KerasText& layer(std::string_view kind, std::string_view name, std::string_view config, std::string_view first,
                   std::string_view keywords = "") {
    return add(kind, name, fmt::format("'trainable':true{}{}", config.empty() ? "" : ",", config), first, keywords);
  }

  /// One of TensorFlow's functions in Keras 2.
  KerasText& function(std::string_view function, std::string_view name, std::string_view first,
                      std::string_view keywords = "") {
    return layer(function.ends_with("getitem") ? "SlicingOpLambda" : "TFOpLambda", name,
                 fmt::format("'function':'{}'", function), first, keywords);
  }

  KerasText& weight(std::string_view name, const Shape& shape, const std::vector<float>& values) {
    text_.store(name, fmt::format(R"("shape":{},"dtype":"float32")", shape), values);
    return *this;
  }

  ModelText text() const {
    ModelText text = text_;
    text.topology = fmt::format(
        "{{'keras_version':'{}.9.0','model_config':{{'class_name':'Functional','config':{{'layers':[{}],"
        "'input_layers':[['x',0,0]],'output_layers':[['{}',0,0]]}}}}}}",
        version_, ModelText::joined(layers_), last_);
    for (char& c : text.topology) c = c == '\'' ? '"' : c;
    return text;
  }
  Model load() const { return text().load(); }

 private:
  std::string linked(std::string_view text, std::string_view keywords) const {
    std::string result;
    for (std::size_t at = text.find('@'); at != text.npos; at = text.find('@')) {
      const std::string_view link = text.substr(at + 1, text.find_first_of(",]}", at) - at - 1);
      const auto [name, output] = split_edge_name(link);
      const std::string history = fmt::format("['{}',0,{}{}]", name, output, keywords);
      result += text.substr(0, at);
      result +=
          version_ == 2 ? history : "{'class_name':'__keras_tensor__','config':{'keras_history':" + history + "}}";
      text.remove_prefix(at + 1 + link.size());
    }
    return result += text;
  }

  int version_;
  std::vector<std::string> layers_;
  std::string last_;
  ModelText text_;
};

/// Checks a model's result as it is loaded, and again after it is saved and loaded.
inline CheckResult keras_gives(const KerasText& text, const Tensor& x, const Shape& shape,
                               const std::vector<double>& values) {
  const Model model = text.load();
  const CheckResult first = matches(model(x), shape, values);
  return first ? matches(saved_and_reloaded(model)(x), shape, values) : first;
}

}  // namespace fragflow::test
