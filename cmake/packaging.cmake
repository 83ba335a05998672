# Installation, the CMake package, the pkg-config file and the Debian package. All of them can be moved.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/fragflow)
get_target_property(library_type fragflow TYPE)

install(TARGETS fragflow EXPORT fragflow-targets)
install(DIRECTORY include/fragflow TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)
if(TARGET fragflow_command)
  install(TARGETS fragflow_command)
endif()

install(EXPORT fragflow-targets NAMESPACE fragflow:: DESTINATION ${package_dir})
configure_package_config_file(cmake/fragflow-config.cmake.in fragflow-config.cmake INSTALL_DESTINATION ${package_dir})
# A program that asks for an earlier release works with this one.
write_basic_package_version_file(fragflow-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/fragflow-config.cmake ${PROJECT_BINARY_DIR}/fragflow-config-version.cmake
        DESTINATION ${package_dir})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
           OUTPUT_VARIABLE pkgconfig_to_prefix)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX}
           OUTPUT_VARIABLE prefix_to_includes)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libegl1")
if(library_type STREQUAL "STATIC_LIBRARY")
  string(JOIN " " pkgconfig_requires fmt ${codec_modules})
  list(TRANSFORM platform_links PREPEND -l OUTPUT_VARIABLE system_libs)
  string(JOIN " " pkgconfig_libs -pthread ${system_libs})
  foreach(library libfmt ${codec_packages})
    string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", ${library}-dev")
  endforeach()
endif()
configure_file(cmake/fragflow.pc.in fragflow.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/fragflow.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL AND NOT WIN32)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The fragflow project")
  set(CPACK_PACKAGE_DESCRIPTION "The library, its headers and the fragflow command.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libegl-mesa0, libgl1-mesa-dri")
  if(NOT CMAKE_CROSSCOMPILING)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
  endif()
  include(CPack)
endif()
