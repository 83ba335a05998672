# The flags that differ by compiler. Sets `unoptimized`, for code that takes longer to optimise than to run.
if(MSVC)
  set(warnings /W3)
  set(as_errors /WX)
  set(unoptimized /Od)
  add_compile_options(/utf-8 /bigobj "$<$<COMPILE_LANGUAGE:CXX>:/permissive-;/Zc:__cplusplus>")
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS)
else()
  set(warnings -Wall -Wextra -Wpedantic -Wno-missing-field-initializers)
  set(as_errors -Werror)
  set(unoptimized -O0)
endif()
if(MINGW)
  # A plain object file holds too few sections for a unity build.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wa,-mbig-obj>)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>"
                    "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${FRAGFLOW_WERROR}>>:${as_errors}>")
