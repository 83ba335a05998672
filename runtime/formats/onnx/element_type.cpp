#include "runtime/formats/onnx/element_type.h"

#include <algorithm>

#include "base/errors.h"

namespace fragflow {
namespace {

struct OnnxTypeRow {
  OnnxType type;
  std::string_view name;
  DType dtype;
  int bits;
  bool is_signed;
};

constexpr OnnxTypeRow kOnnxTypes[] = {
    {OnnxType::undefined, "undefined", DType::float32, 32, true},
    {OnnxType::float32, "float", DType::float32, 32, true},
    {OnnxType::float16, "float16", DType::float32, 16, true},
    {OnnxType::bfloat16, "bfloat16", DType::float32, 16, true},
    {OnnxType::float64, "double", DType::float32, 64, true},
    {OnnxType::boolean, "bool", DType::boolean, 8, false},
    {OnnxType::int2, "int2", DType::int32, 2, true},
    {OnnxType::int4, "int4", DType::int32, 4, true},
    {OnnxType::int8, "int8", DType::int32, 8, true},
    {OnnxType::int16, "int16", DType::int32, 16, true},
    {OnnxType::int32, "int32", DType::int32, 32, true},
    {OnnxType::int64, "int64", DType::int32, 64, true},
    {OnnxType::uint2, "uint2", DType::int32, 2, false},
    {OnnxType::uint4, "uint4", DType::int32, 4, false},
    {OnnxType::uint8, "uint8", DType::int32, 8, false},
    {OnnxType::uint16, "uint16", DType::int32, 16, false},
    {OnnxType::uint32, "uint32", DType::int32, 32, false},
    {OnnxType::uint64, "uint64", DType::int32, 64, false},
};

const OnnxTypeRow& onnx_type_row(OnnxType type) { return *std::ranges::find(kOnnxTypes, type, &OnnxTypeRow::type); }

}  // namespace

OnnxType onnx_type(std::int64_t number) {
  for (const OnnxTypeRow& row : kOnnxTypes) {
    if (number > 0 && static_cast<std::int64_t>(row.type) == number) return row.type;
  }
  const char* kind = number == 8                    ? "string"
                     : number == 14 || number == 15 ? "complex"
                     : number >= 17 && number <= 24 ? "a float of under 16 bits"
                                                    : nullptr;
  if (kind == nullptr) throw invalid_argument("the element type is {}, which ONNX does not define", number);
  throw unimplemented("the element type is {} ({}), expected bool, an integer or a float of 16 bits or more", number,
                      kind);
}

std::string_view to_string(OnnxType type) { return onnx_type_row(type).name; }

DType dtype_of(OnnxType type) { return onnx_type_row(type).dtype; }

int bits_of(OnnxType type) { return onnx_type_row(type).bits; }

bool is_signed(OnnxType type) { return onnx_type_row(type).is_signed; }

}  // namespace fragflow
