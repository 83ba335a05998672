# Finds the libraries that decode images and zip archives, and lists them for the link, the CMake package, pkg-config
# and Debian. A codec that is left out refuses its files as `unimplemented`.
find_package(PNG QUIET)
find_package(JPEG QUIET)

# For a library that has no CMake package.
macro(fragflow_find_codec name header)
  string(TOUPPER ${name} codec)
  find_library(FRAGFLOW_${codec}_LIBRARY NAMES ${name} lib${name})
  find_path(FRAGFLOW_${codec}_INCLUDE_DIR ${header})
  if(FRAGFLOW_${codec}_LIBRARY AND FRAGFLOW_${codec}_INCLUDE_DIR)
    set(${codec}_FOUND ON)
    add_library(fragflow_${name} UNKNOWN IMPORTED)
    set_target_properties(fragflow_${name} PROPERTIES IMPORTED_LOCATION ${FRAGFLOW_${codec}_LIBRARY}
                          INTERFACE_INCLUDE_DIRECTORIES ${FRAGFLOW_${codec}_INCLUDE_DIR})
  endif()
endmacro()

fragflow_find_codec(webp webp/decode.h)
fragflow_find_codec(minizip minizip/unzip.h)

set(codec_links "")
set(codec_modules "")
set(codec_packages "")
# `module` is its name in pkg-config, and `files` is what it reads. The rest is what to link.
macro(fragflow_add_codec name module files)
  string(TOUPPER ${name} codec)
  # Their macros stay in their own translation units.
  set_source_files_properties(runtime/files/codecs/${name}.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  if(${codec}_FOUND)
    list(APPEND codec_links ${ARGN})
    list(APPEND codec_modules ${module})
    list(APPEND codec_packages lib${name})
  elseif(FRAGFLOW_REQUIRE_CODECS)
    message(FATAL_ERROR "lib${name} is missing. Install lib${name}-dev, or set FRAGFLOW_REQUIRE_CODECS=OFF")
  else()
    message(NOTICE "fragflow: there is no lib${name} for the target, so this build cannot read ${files}")
    set_source_files_properties(runtime/files/codecs/${name}.cpp PROPERTIES COMPILE_DEFINITIONS FRAGFLOW_WITHOUT_${codec})
  endif()
endmacro()

fragflow_add_codec(png libpng "PNG images" PNG::PNG)
fragflow_add_codec(jpeg libjpeg "JPEG images" JPEG::JPEG)
fragflow_add_codec(webp libwebp "WebP images" $<BUILD_INTERFACE:fragflow_webp> $<INSTALL_INTERFACE:webp>)
fragflow_add_codec(minizip minizip ".task bundles or a model's labels"
                   $<BUILD_INTERFACE:fragflow_minizip> $<INSTALL_INTERFACE:minizip>)
