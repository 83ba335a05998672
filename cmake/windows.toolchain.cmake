# Cross-compiles for 64-bit Windows with Debian's g++-mingw-w64-x86-64-posix and libz-mingw-w64-dev. Libraries for
# Windows, such as the codecs, are looked for under -DCMAKE_FIND_ROOT_PATH=DIR.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(triple x86_64-w64-mingw32)
set(CMAKE_C_COMPILER ${triple}-gcc-posix)
set(CMAKE_CXX_COMPILER ${triple}-g++-posix)
# A program then needs none of MinGW's DLLs.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
set(ZLIB_USE_STATIC_LIBS ON)

list(APPEND CMAKE_FIND_ROOT_PATH /usr/${triple})
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

# The other dependencies are only headers, so the host's will do. They come last, or Linux's C library would hide MinGW's.
set(CMAKE_C_FLAGS_INIT "-idirafter /usr/include")
set(CMAKE_CXX_FLAGS_INIT ${CMAKE_C_FLAGS_INIT})
foreach(package fmt nlohmann_json CLI11 Catch2)
  file(GLOB ${package}_DIR /usr/share/cmake/${package} /usr/lib/cmake/${package} /usr/lib/*/cmake/${package})
  list(POP_FRONT ${package}_DIR first)
  set(${package}_DIR ${first})
endforeach()
