# An application of its own, which .ci/consumers builds outside the checkout.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)

if(FRAGFLOW_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(fragflow GIT_REPOSITORY ${FRAGFLOW_GIT_URL} GIT_TAG ${FRAGFLOW_GIT_TAG})
  FetchContent_MakeAvailable(fragflow)
else()
  # It asks for the first release, since every later one must do.
  find_package(fragflow 0.1 REQUIRED)
endif()

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE fragflow::fragflow)
