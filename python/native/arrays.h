#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "fragflow/model.h"

// Arrays cross as plain bytes. So no tensor outlives a call, none is touched while the GIL is held, and the module
// suits every version of NumPy.

namespace fragflow::python {

/// An array on its way in, as the bytes of a `.npy` file.
using Npy = std::string_view;
using NamedNpys = std::map<std::string, Npy>;

/// An array on its way out.
struct Download {
  explicit Download(const Tensor& tensor);

  std::string_view dtype;
  std::vector<int> shape;
  std::string bytes;
};
using NamedDownloads = std::map<std::string, Download>;

/// Errors start with `name`.
Tensor upload(const Backend& backend, std::string_view name, Npy array);

/// The same for a model. As in NumPy, a bool serves as an integer, and either as a float.
Tensor upload_input(const Model& model, const std::string& name, Npy array);

}  // namespace fragflow::python
