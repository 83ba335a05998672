# Generates the GL function table, and EGL's types and constants. Sets glad_include and glad_sources.
find_program(FRAGFLOW_GLAD_PYTHON python3 HINTS /usr/bin NO_CMAKE_FIND_ROOT_PATH REQUIRED
             DOC "A Python that has the glad 2 module (Debian: python3-glad)")

set(glad_dir ${PROJECT_BINARY_DIR}/glad)
set(glad_include ${glad_dir}/include)
set(glad_sources ${glad_dir}/src/gl.c)
set(glad_extensions
    GL_ARB_get_program_binary GL_ARB_robustness GL_ARB_texture_storage GL_ARB_transform_feedback2 GL_EXT_robustness
    GL_KHR_parallel_shader_compile GL_KHR_robustness GL_OES_EGL_image GL_OES_EGL_image_external
    EGL_EXT_create_context_robustness EGL_EXT_device_enumeration
    EGL_EXT_device_query EGL_EXT_platform_base EGL_EXT_platform_device EGL_KHR_platform_gbm
    EGL_MESA_platform_surfaceless)
list(JOIN glad_extensions , glad_extensions)

# At configure time, so that the headers exist for a linter before any build.
if(NOT EXISTS ${glad_sources} OR ${CMAKE_CURRENT_LIST_FILE} IS_NEWER_THAN ${glad_sources})
  execute_process(
    COMMAND ${FRAGFLOW_GLAD_PYTHON} -m glad --quiet --reproducible --merge --api gl:core=4.3,gles2=3.2,egl=1.5
            --extensions ${glad_extensions} --out-path ${glad_dir} c --mx
    RESULT_VARIABLE glad_result ERROR_VARIABLE glad_log)
  if(NOT glad_result EQUAL 0)
    message(FATAL_ERROR "glad 2 did not run. Install python3-glad, or set FRAGFLOW_GLAD_PYTHON.\n${glad_log}")
  endif()
endif()

# Visibility hides nothing in a static library, and an application may have a glad of its own.
foreach(name GladGLContext gladLoadGLContext gladLoadGLContextUserPtr gladLoadGLES2Context gladLoadGLES2ContextUserPtr)
  list(APPEND glad_renames ${name}=fragflow_${name})
endforeach()
