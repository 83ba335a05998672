# Leaves an importable package in this folder of the build.
find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
set(PYBIND11_NOPYTHON ON)  # Its headers are enough.
find_package(pybind11 2.10 CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/fragflow)
file(GLOB package_files CONFIGURE_DEPENDS fragflow/*.py fragflow/*.pyi fragflow/py.typed)
foreach(file IN LISTS package_files)
  cmake_path(GET file FILENAME name)
  add_custom_command(OUTPUT ${package}/${name} DEPENDS ${file} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E copy ${file} ${package}/${name})
  list(APPEND package_copies ${package}/${name})
endforeach()

# It shares these with the command, whose other sources it does not need.
set(shared batch/kernel_requests batch/request batch/training_names shader/source shader/user_shader shader/values)
list(TRANSFORM shared REPLACE ".+" "${PROJECT_SOURCE_DIR}/tools/\\0.cpp")
file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
Python3_add_library(fragflow_python MODULE WITH_SOABI ${native_sources} ${shared} ${package_copies})
target_link_libraries(fragflow_python PRIVATE fragflow_objects pybind11::headers)
# The expression keeps a generator with several configurations from adding a folder.
set_target_properties(fragflow_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY $<1:${package}>
                      CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
