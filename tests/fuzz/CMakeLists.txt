# Every target is instrumented by the flags that tests/fuzz/run sets; these also get libFuzzer's `main`.
foreach(parser npy safetensors model onnx tflite batch)
  string(REGEX REPLACE "onnx|tflite" model_file source ${parser})
  add_executable(fuzz_${parser} ${source}.cpp)
  target_link_libraries(fuzz_${parser} PRIVATE fragflow_objects)
  target_link_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer)
endforeach()
target_link_libraries(fuzz_batch PRIVATE fragflow_tools)

add_library(fuzz_json_mutator OBJECT json_mutator.cpp)
target_link_libraries(fuzz_json_mutator PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(fuzz_json_mutator PRIVATE -fno-sanitize=all)
target_link_libraries(fuzz_batch PRIVATE fuzz_json_mutator)
target_link_libraries(fuzz_model PRIVATE fuzz_json_mutator)
