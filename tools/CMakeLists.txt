find_package(CLI11 REQUIRED)

# All but `main`, so that the tests can call the command.
file(GLOB_RECURSE tool_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER tool_sources EXCLUDE REGEX "/main\\.cpp$")
add_library(fragflow_tools OBJECT ${tool_sources})
target_link_libraries(fragflow_tools PUBLIC fragflow_objects PRIVATE CLI11::CLI11)
target_compile_definitions(fragflow_tools PRIVATE
                           FRAGFLOW_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
# Flags are parsed once, and optimising CLI11 takes a long time.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS ${unoptimized} SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(fragflow_command main.cpp)
target_link_libraries(fragflow_command PRIVATE fragflow_tools fragflow_objects fragflow_program)
set_target_properties(fragflow_command PROPERTIES OUTPUT_NAME fragflow)
