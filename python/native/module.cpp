#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "fragflow/error.h"
#include "fragflow/version.h"
#include "python/native/calls.h"
#include "python/native/gil.h"

// `fragflow._native`, whose types are in _native.pyi. The Python files beside that give it its public form.

namespace fragflow::python {
namespace {

namespace py = pybind11;

void raise_in_python(std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param): pybind11's signature.
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const py::object type = py::module_::import("fragflow._errors").attr("BY_CODE")[py::cast(to_string(error.code()))];
    PyErr_SetString(type.ptr(), error.what());
  }
}

using SpecRow = std::tuple<std::string, std::string_view, std::optional<std::vector<int>>>;

std::vector<SpecRow> rows_of(const std::vector<TensorSpec>& specs) {
  std::vector<SpecRow> rows;
  for (const auto& [name, dtype, shape] : specs)
    rows.emplace_back(name, to_string(dtype), shape ? std::optional{shape->dims()} : std::nullopt);
  return rows;
}

void define_module(py::module_& module) {
  const py::call_guard<WithoutGil> released;
  module.attr("VERSION") = version();
  py::register_local_exception_translator(raise_in_python);
  Py_AtExit(wait_for_calls);

  py::class_<Download>(module, "Download", py::buffer_protocol())
      .def_readonly("dtype", &Download::dtype)
      .def_readonly("shape", &Download::shape)
      .def_buffer([](Download& download) {
        return py::buffer_info{download.bytes.data(), std::ssize(download.bytes)};
      });

  py::class_<Backend, Held<Backend>>(module, "Backend")
      .def_static("open", open_backend, released)
      .def("renderer", [](const Backend& backend) { return backend.device().renderer; })
      .def("set_seed", &Backend::set_seed, released)
      .def("run_kernel", run_kernel, released)
      .def("run_gradient", run_gradient, released)
      .def("run_shader", run_shader, released);

  const auto load = [](const Backend& backend, const std::string& path) {
    return Model::load(backend, FilePath{path});
  };
  const auto save = [](const Model& model, const std::string& path) { model.save(FilePath{path}); };
  py::class_<Model, Held<Model>>(module, "Model")
      .def_static("load", load, released)
      .def("inputs", [](const Model& model) { return rows_of(model.inputs()); })
      .def("outputs", [](const Model& model) { return rows_of(model.outputs()); })
      .def("summary", &Model::summary, released)
      .def("signature", &Model::signature, released)
      .def("run", run_model, released)
      .def("reset_states", &Model::reset_states, released)
      .def("weights", model_weights, released)
      .def("set_trainable", &Model::set_trainable, released)
      .def("fit", fit_model, released)
      .def("evaluate", evaluate_model, released)
      .def("save", save, released);
}

}  // namespace
}  // namespace fragflow::python

PYBIND11_MODULE(_native, module) { fragflow::python::define_module(module); }
