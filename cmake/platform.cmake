# Picks the folder of platform/ for the target's system. Sets `system`, `platform_sources` and `platform_links`.
if(WIN32)
  set(system windows)
  set(platform_links gdi32 user32)
else()
  set(system linux)
  set(platform_links ${CMAKE_DL_LIBS})
  if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
    message(WARNING "fragflow has no port to ${CMAKE_SYSTEM_NAME}, so it tries Linux's. See docs/platforms.md")
  endif()
endif()
file(GLOB platform_sources CONFIGURE_DEPENDS platform/*.cpp platform/${system}/*.cpp)

# The samples compile this file too, as a shared library hides it. In a static one it must be a member of its own.
set_source_files_properties(platform/${system}/streams.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The command and the samples link this. On Windows it makes their arguments and environment UTF-8.
add_library(fragflow_program INTERFACE)
if(MSVC)
  target_sources(fragflow_program INTERFACE ${PROJECT_SOURCE_DIR}/platform/windows/program.manifest)
elseif(WIN32)
  target_sources(fragflow_program INTERFACE ${PROJECT_SOURCE_DIR}/platform/windows/program.rc)
endif()
if(WIN32)
  # The macros of windows.h stay in these files.
  set_source_files_properties(${platform_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
