# Finds the libraries that decode images, and lists them for the link, the CMake package, pkg-config and Debian.
# A codec that is left out refuses its files as `unimplemented`.
find_package(PNG QUIET)
find_package(JPEG QUIET)
find_library(FRAGFLOW_WEBP_LIBRARY webp)
find_path(FRAGFLOW_WEBP_INCLUDE_DIR webp/decode.h)
if(FRAGFLOW_WEBP_LIBRARY AND FRAGFLOW_WEBP_INCLUDE_DIR)
  set(WEBP_FOUND ON)
  add_library(fragflow_webp UNKNOWN IMPORTED)
  set_target_properties(fragflow_webp PROPERTIES IMPORTED_LOCATION ${FRAGFLOW_WEBP_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${FRAGFLOW_WEBP_INCLUDE_DIR})
endif()

set(codec_links "")
set(codec_modules "")
macro(fragflow_add_codec name)
  string(TOUPPER ${name} codec)
  # Their macros stay in their own translation units.
  set_source_files_properties(runtime/files/codecs/${name}.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  if(${codec}_FOUND)
    list(APPEND codec_links ${ARGN})
    list(APPEND codec_modules lib${name})
  elseif(FRAGFLOW_REQUIRE_CODECS)
    message(FATAL_ERROR "lib${name} is missing. Install lib${name}-dev, or set FRAGFLOW_REQUIRE_CODECS=OFF")
  else()
    message(NOTICE "fragflow: there is no lib${name} for the target, so this build cannot read ${codec} images")
    set_source_files_properties(runtime/files/codecs/${name}.cpp PROPERTIES COMPILE_DEFINITIONS FRAGFLOW_WITHOUT_${codec})
  endif()
endmacro()

fragflow_add_codec(png PNG::PNG)
fragflow_add_codec(jpeg JPEG::JPEG)
fragflow_add_codec(webp $<BUILD_INTERFACE:fragflow_webp> $<INSTALL_INTERFACE:webp>)
