find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/platform.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/glad.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/codecs.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/model_formats.cmake)

set(fmt_target fmt::fmt)
if(FRAGFLOW_FMT_HEADER_ONLY)
  set(fmt_target fmt::fmt-header-only)
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS base/*.cpp gl/*.cpp glsl/*.cpp programs/*.cpp runtime/*.cpp)
file(GLOB_RECURSE format_sources CONFIGURE_DEPENDS runtime/formats/*.cpp)
list(REMOVE_ITEM core_sources ${format_sources})
set_source_files_properties(base/version.cpp PROPERTIES COMPILE_DEFINITIONS FRAGFLOW_VERSION="${PROJECT_VERSION}")
# stb's macros and helpers stay in their own translation unit.
set_source_files_properties(runtime/files/image.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The readers and writers of models take half of the library's time to compile, so they are a part of their own.
add_library(fragflow_core_objects OBJECT ${core_sources} ${platform_sources} ${glad_sources})
add_library(fragflow_format_objects OBJECT ${format_sources})
target_include_directories(fragflow_core_objects SYSTEM PUBLIC ${glad_include} ${format_includes})
target_compile_definitions(fragflow_core_objects PUBLIC ${glad_renames})
target_include_directories(fragflow_core_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
target_link_libraries(fragflow_core_objects PUBLIC ${fmt_target} nlohmann_json::nlohmann_json ${codec_links}
                                                   Threads::Threads ${platform_links})
target_link_libraries(fragflow_format_objects PUBLIC fragflow_core_objects)
# Only what the public headers declare after `FRAGFLOW_API_BEGIN` is visible.
set_target_properties(fragflow_core_objects fragflow_format_objects PROPERTIES POSITION_INDEPENDENT_CODE ON
                      C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
set(library_objects $<TARGET_OBJECTS:fragflow_core_objects> $<TARGET_OBJECTS:fragflow_format_objects>)

# The command and the tests link the objects, to reach what the library does not export.
add_library(fragflow_objects INTERFACE)
target_link_libraries(fragflow_objects INTERFACE fragflow_format_objects ${library_objects})

# The library less its formats, for the samples that load and save no model.
add_library(fragflow_core STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:fragflow_core_objects>)
target_link_libraries(fragflow_core PRIVATE ${fmt_target} ${codec_links} Threads::Threads ${platform_links})
set_target_properties(fragflow_core PROPERTIES LINKER_LANGUAGE CXX)

# The headers mark nothing for export from a DLL. The static library can be linked into one.
set(library_kind STATIC)
if(BUILD_SHARED_LIBS AND NOT WIN32)
  set(library_kind SHARED)
endif()
add_library(fragflow ${library_kind} ${library_objects})
add_library(fragflow::fragflow ALIAS fragflow)
target_include_directories(fragflow PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(fragflow PUBLIC cxx_std_20)
target_link_libraries(fragflow PRIVATE ${fmt_target} ${codec_links} Threads::Threads ${platform_links})
set_target_properties(fragflow PROPERTIES VERSION ${PROJECT_VERSION} LINKER_LANGUAGE CXX
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(library_kind STREQUAL "SHARED")
  target_link_options(fragflow PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
endif()
