# Compiles every ```cpp block of the README and the docs, each as a translation unit of its own.

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})

set(examples)
foreach(page IN LISTS pages)
  cmake_path(GET page STEM page_name)
  file(READ ${page} rest)
  set(number 0)
  while(rest MATCHES "\n```cpp\n(.*)")
    set(rest "${CMAKE_MATCH_1}")
    string(FIND "${rest}" "\n```" end)
    string(SUBSTRING "${rest}" 0 ${end} code)
    math(EXPR number "${number} + 1")
    set(example ${PROJECT_BINARY_DIR}/doc_examples/${page_name}_${number}.cpp)
    # This leaves the file alone if the code is the same.
    file(CONFIGURE OUTPUT ${example} CONTENT "@code@\n" @ONLY)
    list(APPEND examples ${example})
  endwhile()
endforeach()

add_library(fragflow_doc_examples OBJECT ${examples})
target_link_libraries(fragflow_doc_examples PRIVATE fragflow_objects)
# An example may end with a result that it does not use.
target_compile_options(fragflow_doc_examples PRIVATE ${unoptimized} $<$<NOT:$<BOOL:${MSVC}>>:-Wno-unused>)
set_target_properties(fragflow_doc_examples PROPERTIES UNITY_BUILD OFF)
