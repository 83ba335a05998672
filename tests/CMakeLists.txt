find_package(Catch2 REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp onnx/builder.cpp onnx/op_cases.cpp)
add_executable(fragflow_tests ${test_sources})
target_link_libraries(fragflow_tests PRIVATE fragflow_tools fragflow_objects Catch2::Catch2)
set_source_files_properties(support/support.cpp PROPERTIES COMPILE_DEFINITIONS FRAGFLOW_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set_source_files_properties(support/main.cpp files/images_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The GPU does the work, and optimising Catch2's macros takes longer than the tests run.
target_compile_options(fragflow_tests PRIVATE -O0)

# It sees the public headers alone.
add_executable(fragflow_compatibility compatibility/release_0_1.cpp)
target_link_libraries(fragflow_compatibility PRIVATE fragflow::fragflow)
target_compile_options(fragflow_compatibility PRIVATE -O0)
add_dependencies(fragflow_tests fragflow_compatibility)

# It needs a display, so .ci/desktop runs it.
find_package(glfw3 QUIET)
if(glfw3_FOUND)
  add_executable(fragflow_window_test EXCLUDE_FROM_ALL desktop/window_context.cpp)
  target_link_libraries(fragflow_window_test PRIVATE fragflow::fragflow glfw)
endif()
