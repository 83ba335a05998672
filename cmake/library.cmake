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

file(GLOB_RECURSE sources CONFIGURE_DEPENDS base/*.cpp gl/*.cpp glsl/*.cpp programs/*.cpp runtime/*.cpp)
set_source_files_properties(base/version.cpp PROPERTIES COMPILE_DEFINITIONS FRAGFLOW_VERSION="${PROJECT_VERSION}")
# stb's macros and helpers stay in their own translation unit.
set_source_files_properties(runtime/files/image.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The command and the tests link these objects, to reach what the library does not export.
add_library(fragflow_objects OBJECT ${sources} ${platform_sources} ${glad_sources})
target_include_directories(fragflow_objects SYSTEM PUBLIC ${glad_include} ${format_includes})
target_compile_definitions(fragflow_objects PUBLIC ${glad_renames})
target_include_directories(fragflow_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
target_link_libraries(fragflow_objects PUBLIC ${fmt_target} nlohmann_json::nlohmann_json ${codec_links}
                                              Threads::Threads ${platform_links})
# Only what the public headers declare after `FRAGFLOW_API_BEGIN` is visible.
set_target_properties(fragflow_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                      CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

# The headers mark nothing for export from a DLL. The static library can be linked into one.
set(library_kind STATIC)
if(BUILD_SHARED_LIBS AND NOT WIN32)
  set(library_kind SHARED)
endif()
add_library(fragflow ${library_kind} $<TARGET_OBJECTS:fragflow_objects>)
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
