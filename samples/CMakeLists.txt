find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)

# The samples link the library as any application does, so they can reach only its public API.
file(GLOB common_sources CONFIGURE_DEPENDS common/*.cpp)
add_library(fragflow_sample_common STATIC ${common_sources})
target_include_directories(fragflow_sample_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(fragflow_sample_common PUBLIC fragflow::fragflow fmt::fmt PRIVATE CLI11::CLI11 ZLIB::ZLIB)
set_source_files_properties(common/sample.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)

# Makes the target sample_NAME, which `samples/run NAME` builds and runs.
function(fragflow_add_sample name)
  add_executable(sample_${name} ${ARGN})
  target_link_libraries(sample_${name} PRIVATE fragflow_sample_common)
  set_target_properties(sample_${name} PROPERTIES OUTPUT_NAME ${name} UNITY_BUILD OFF
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/samples)
endfunction()

file(GLOB sample_sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sample_sources)
  cmake_path(GET source STEM name)
  fragflow_add_sample(${name} ${source})
endforeach()

find_package(glfw3)
find_library(FRAGFLOW_GLES_LIBRARY GLESv2)
if(glfw3_FOUND AND FRAGFLOW_GLES_LIBRARY)
  add_library(fragflow_sample_window STATIC desktop/window.cpp)
  target_link_libraries(fragflow_sample_window PUBLIC fragflow_sample_common PRIVATE glfw ${FRAGFLOW_GLES_LIBRARY})
  foreach(name watch video)
    fragflow_add_sample(${name} desktop/${name}.cpp)
    target_link_libraries(sample_${name} PRIVATE fragflow_sample_window)
  endforeach()
else()
  message(STATUS "The desktop samples need GLFW and libGLESv2 (Debian: libglfw3-dev, libgles-dev)")
endif()
