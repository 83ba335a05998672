find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB common_sources CONFIGURE_DEPENDS common/*.cpp)
add_library(fragflow_sample_common STATIC ${common_sources} ${PROJECT_SOURCE_DIR}/platform/${system}/streams.cpp)
set_source_files_properties(${platform_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(fragflow_sample_common PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(fragflow_sample_common PUBLIC ${fmt_target} PRIVATE CLI11::CLI11 ZLIB::ZLIB)
set_source_files_properties(common/sample.cpp PROPERTIES COMPILE_OPTIONS ${unoptimized} SKIP_UNITY_BUILD_INCLUSION ON)

# These need no model format, and start sooner without waiting for those to compile.
set(core_samples clips custom_op dilation fashion watch)

# Makes the target sample_NAME, which `samples/run NAME` builds and runs. LINKS are further libraries of the samples.
function(fragflow_add_sample name source)
  cmake_parse_arguments(PARSE_ARGV 2 sample "" "" LINKS)
  set(library fragflow::fragflow)
  if(name IN_LIST core_samples)
    set(library fragflow_core)
  endif()
  add_executable(sample_${name} ${source})
  target_link_libraries(sample_${name} PRIVATE ${sample_LINKS} fragflow_sample_common ${library} fragflow_program)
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
    fragflow_add_sample(${name} desktop/${name}.cpp LINKS fragflow_sample_window)
  endforeach()
else()
  message(STATUS "The desktop samples need GLFW (Debian: libglfw3-dev)")
endif()

find_package(SDL2 QUIET)
if(SDL2_FOUND)
  fragflow_add_sample(camera sdl/camera.cpp LINKS fragflow_sample_glad SDL2::SDL2)
endif()
