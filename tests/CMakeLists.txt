find_package(Catch2 REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp onnx/builder.cpp onnx/op_cases.cpp)
list(FILTER test_sources EXCLUDE REGEX "/tests/platform/(linux|windows)/")
if(NOT (PNG_FOUND AND JPEG_FOUND AND WEBP_FOUND))
  list(FILTER test_sources EXCLUDE REGEX "/images_test\\.cpp$")  # It calls their encoders.
endif()
file(GLOB system_sources CONFIGURE_DEPENDS platform/${system}/*.cpp)
add_executable(fragflow_tests ${test_sources} ${system_sources})
target_link_libraries(fragflow_tests PRIVATE fragflow_tools fragflow_objects Catch2::Catch2)
set_source_files_properties(support/support.cpp PROPERTIES COMPILE_DEFINITIONS FRAGFLOW_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set_source_files_properties(support/main.cpp files/images_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# The GPU does the work, and optimising Catch2's macros takes longer than the tests run.
target_compile_options(fragflow_tests PRIVATE ${unoptimized})

# They see the public headers alone.
add_executable(fragflow_compatibility compatibility/release_0_1.cpp)
add_executable(fragflow_release_0_2 compatibility/release_0_2.cpp)
foreach(program fragflow_compatibility fragflow_release_0_2)
  target_link_libraries(${program} PRIVATE fragflow::fragflow)
  target_compile_options(${program} PRIVATE ${unoptimized})
  add_dependencies(fragflow_tests ${program})
endforeach()

if(WIN32)
  include(platform/windows/targets.cmake)
endif()

# It needs a display, so .ci/desktop runs it.
find_package(glfw3 QUIET)
if(glfw3_FOUND)
  add_executable(fragflow_window_test EXCLUDE_FROM_ALL desktop/window_context.cpp)
  target_link_libraries(fragflow_window_test PRIVATE fragflow::fragflow glfw)
endif()
