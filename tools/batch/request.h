#pragma once

#include <nlohmann/json.hpp>

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/backend.h"

// The kinds of request in the batch protocol, and what they share.

namespace fragflow::tools {

/// A parsed line. Whoever reads a part of it notes what has no meaning there.
class Request {
 public:
  /// Gives the tensor that an `{"npy"}` names.
  using NpyLoader = std::function<Tensor(const Backend& backend, const std::string& name)>;

  /// Without a loader, those names are paths.
  explicit Request(std::string_view line, NpyLoader npy_loader = {});
  ~Request();
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  /// An object. Its tensors lack their numbers, which only `upload` can reach.
  const nlohmann::json& fields() const { return fields_; }
  /// Uploads a `{"dtype", "shape", "values"}` or `{"npy"}` within `fields()`. Errors start with `name`.
  Tensor upload(const Backend& backend, std::string_view name, const nlohmann::json& tensor);

  void ignore(const std::string& name) { ignored_.insert(name); }
  /// Ignores the other members of an object.
  void ignore_all_but(const nlohmann::json& object, const std::vector<std::string_view>& names);
  const std::set<std::string>& ignored() const { return ignored_; }

 private:
  /// The part of `numbers_` that was taken out of a list of values.
  struct NumberRun {
    std::ptrdiff_t first = 0;
    std::int64_t count = 0;
    bool has_booleans = false;
  };

  bool take_number(NumberRun& run, const nlohmann::json& item);
  Tensor upload_values(const Backend& backend, const nlohmann::json& tensor) const;

  /// Half the size of JSON values, and never copied as they grow.
  std::deque<double> numbers_;
  std::map<const nlohmann::json*, NumberRun> runs_;
  nlohmann::json fields_;
  std::set<std::string> ignored_;
  NpyLoader npy_loader_;
};

/// What a request computed.
struct Outputs {
  Tensors tensors;
  /// One for each tensor. With names the reply holds an object, and without them a list.
  std::optional<std::vector<std::string>> names{};
};

/// A request with its inputs on the device. The server calls it once, and again for each `repeat`.
using Job = std::function<Outputs()>;

Job prepare_kernel_request(const Backend& backend, Request& request);
Job prepare_gradient_request(const Backend& backend, Request& request);

/// A field of a JSON object. Null if it is absent or holds null.
const nlohmann::json* find_field(const nlohmann::json& object, std::string_view name);
/// The same, but it throws if there is none.
const nlohmann::json& required_field(const nlohmann::json& object, std::string_view name);
/// A field that must be a string.
std::string string_field(const nlohmann::json& object, std::string_view name);

/// The text of `{"dtype", "shape", "values"}`.
std::string tensor_to_json(const Tensor& tensor);

}  // namespace fragflow::tools
