find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)

# The samples link the library as any application does, so they can reach only its public API.
file(GLOB common_sources CONFIGURE_DEPENDS common/*.cpp)
add_library(fragflow_sample_common STATIC ${common_sources} ${PROJECT_SOURCE_DIR}/platform/${system}/streams.cpp)
set_source_files_properties(${platform_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(fragflow_sample_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(fragflow_sample_common PUBLIC fragflow::fragflow ${fmt_target} PRIVATE CLI11::CLI11 ZLIB::ZLIB)
set_source_files_properties(common/sample.cpp PROPERTIES COMPILE_OPTIONS ${unoptimized} SKIP_UNITY_BUILD_INCLUSION ON)

# Makes the target sample_NAME, which `samples/run NAME` builds and runs.
function(fragflow_add_sample name)
  add_executable(sample_${name} ${ARGN})
  target_link_libraries(sample_${name} PRIVATE fragflow_sample_common fragflow_program)
  set_target_properties(sample_${name} PROPERTIES OUTPUT_NAME ${name} UNITY_BUILD OFF
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/samples)
endfunction()

file(GLOB sample_sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sample_sources)
  cmake_path(GET source STEM name)
  fragflow_add_sample(${name} ${source})
endforeach()

# The application's own GL loader, beside the library's.
add_library(fragflow_sample_glad STATIC EXCLUDE_FROM_ALL ${glad_sources})
target_include_directories(fragflow_sample_glad SYSTEM PUBLIC ${glad_include})

find_package(glfw3 QUIET)
if(glfw3_FOUND)
  add_library(fragflow_sample_window STATIC desktop/backdrop.cpp desktop/footage.cpp desktop/marks.cpp desktop/window.cpp)
  target_link_libraries(fragflow_sample_window PUBLIC fragflow_sample_common fragflow_sample_glad PRIVATE glfw)
  foreach(name watch video track)
    fragflow_add_sample(${name} desktop/${name}.cpp)
    target_link_libraries(sample_${name} PRIVATE fragflow_sample_window)
  endforeach()
else()
  message(STATUS "The desktop samples need GLFW (Debian: libglfw3-dev)")
endif()

find_package(SDL2 QUIET)
if(SDL2_FOUND)
  fragflow_add_sample(camera sdl/camera.cpp)
  target_link_libraries(sample_camera PRIVATE fragflow_sample_glad SDL2::SDL2)
endif()
