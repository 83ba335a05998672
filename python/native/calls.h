#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fragflow/fit.h"
#include "python/native/arrays.h"

// What the module calls, without the GIL. Nothing here knows Python.

namespace fragflow::python {

Backend open_backend(const std::string& device, const std::string& egl_library, const std::string& precision,
                     std::int64_t memory_limit, bool checked, bool find_nan);

/// Serves a batch request for a kernel or its gradient, in which an `{"npy"}` is a position in `arrays`.
std::vector<Download> run_kernel(const Backend& backend, std::string_view request, const std::vector<Npy>& arrays);
NamedDownloads run_gradient(const Backend& backend, std::string_view request, const std::vector<Npy>& arrays);

/// Parameters are `NAME=VALUE`, as for the command.
Download run_shader(const Backend& backend, const std::string& name, std::string_view code, const NamedNpys& inputs,
                    const std::vector<int>& shape, const std::string& dtype, const std::vector<std::string>& uniforms,
                    const std::vector<std::string>& constants, std::optional<std::int64_t> iterations,
                    std::optional<int> block, int span);

NamedDownloads run_model(const Model& model, const NamedNpys& inputs, const std::vector<std::string>& outputs);

std::vector<std::pair<std::string, Download>> model_weights(const Model& model);

/// The number of examples, and a function that gives those at some indices: a `.npy` file for each of a model's inputs,
/// and then for each output.
using Examples = std::pair<int, std::function<std::vector<std::string>(const std::vector<int>&)>>;

std::vector<Scores> fit_model(const Model& model, const Examples& examples, const std::optional<Examples>& validation,
                              const std::vector<std::string>& losses, const std::vector<std::string>& metrics,
                              int batch_size, const std::string& optimizer, double learning_rate, int epochs,
                              bool shuffle, bool verbose, const std::function<bool(int, const Scores&)>& on_epoch);

Scores evaluate_model(const Model& model, const Examples& examples, const std::vector<std::string>& losses,
                      const std::vector<std::string>& metrics, int batch_size);

}  // namespace fragflow::python
