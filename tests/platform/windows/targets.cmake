# What the tests need on Windows.
set_source_files_properties(${system_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(fragflow_tests PRIVATE opengl32)

add_library(fragflow_stand_in_egl MODULE platform/windows/dlls/stand_in_egl.cpp)
target_include_directories(fragflow_stand_in_egl PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(fragflow_stand_in_egl PRIVATE opengl32)
add_library(fragflow_plugin MODULE platform/windows/dlls/plugin.cpp)
target_link_libraries(fragflow_plugin PRIVATE fragflow::fragflow)
set_target_properties(fragflow_stand_in_egl fragflow_plugin PROPERTIES PREFIX "" UNITY_BUILD OFF
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(fragflow_tests fragflow_command fragflow_plugin fragflow_stand_in_egl)

if(MINGW)
  target_link_options(fragflow_stand_in_egl PRIVATE -static)
  target_link_options(fragflow_plugin PRIVATE -static)
  # The stack that MSVC gives a program, which is half of MinGW's.
  target_link_options(fragflow_tests PRIVATE LINKER:--stack,0x100000)
endif()
