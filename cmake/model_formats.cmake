# Finds what reads model files. protozero and FlatBuffers are only headers, so a cross build takes the host's.
find_path(FRAGFLOW_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp PATHS /usr/include CMAKE_FIND_ROOT_PATH_BOTH)
find_path(FRAGFLOW_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h PATHS /usr/include CMAKE_FIND_ROOT_PATH_BOTH)
if(NOT FRAGFLOW_PROTOZERO_INCLUDE_DIR OR NOT FRAGFLOW_FLATBUFFERS_INCLUDE_DIR)
  message(FATAL_ERROR "protozero or FlatBuffers is missing. Install libprotozero-dev and libflatbuffers-dev")
endif()
set(format_includes ${FRAGFLOW_PROTOZERO_INCLUDE_DIR} ${FRAGFLOW_FLATBUFFERS_INCLUDE_DIR})
if(CMAKE_CROSSCOMPILING)
  # The rest of the host's folder would hide the target's C library.
  set(format_includes ${PROJECT_BINARY_DIR}/host_headers)
  file(COPY ${FRAGFLOW_PROTOZERO_INCLUDE_DIR}/protozero/ DESTINATION ${format_includes}/protozero)
  file(COPY ${FRAGFLOW_FLATBUFFERS_INCLUDE_DIR}/flatbuffers/ DESTINATION ${format_includes}/flatbuffers)
endif()
# With a locale of its own, FlexBuffers would need its library.
set_source_files_properties(runtime/formats/tflite/ops/detection_ops.cpp PROPERTIES
                            COMPILE_DEFINITIONS FLATBUFFERS_LOCALE_INDEPENDENT=0)
