#pragma once

#include <cstdint>
#include <string_view>

#include "fragflow/dtype.h"

namespace fragflow {

/// The element type that an ONNX file declares, under the file's numbers. In a run, every float is float32, and every
/// integer is int32: a uint32 keeps its 32 bits, and a 64-bit one must fit.
enum class OnnxType : std::uint8_t {
  undefined = 0,  ///< Of an absent input.
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
  uint4 = 21,
  int4 = 22,
  uint2 = 25,
  int2 = 26,
};

/// The type with this number. Refuses strings, complex numbers and floats of under 16 bits.
OnnxType onnx_type(std::int64_t number);

/// As the specification spells it.
std::string_view to_string(OnnxType type);
/// What holds it in a run.
DType dtype_of(OnnxType type);
/// In the file.
int bits_of(OnnxType type);
bool is_signed(OnnxType type);

}  // namespace fragflow
