#pragma once

// The numbers of the fields of ONNX's messages, as far as they are read or written here.

namespace fragflow::onnx_field {

namespace model {
inline constexpr int kIrVersion = 1, kGraph = 7, kOpsetImport = 8, kFunctions = 25;
}
namespace opset {
inline constexpr int kDomain = 1, kVersion = 2;
}
namespace function {
inline constexpr int kName = 1, kInput = 4, kOutput = 5, kNode = 7, kOpsetImport = 9, kDomain = 10, kDefault = 11,
                     kOverload = 13;
}
namespace graph {
inline constexpr int kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kSparseInitializer = 15;
}
namespace node {
inline constexpr int kInput = 1, kOutput = 2, kName = 3, kOp = 4, kAttribute = 5, kDomain = 7, kOverload = 8;
}
namespace attribute {
inline constexpr int kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kGraph = 6, kFloats = 7, kInts = 8,
                     kStrings = 9, kType = 20, kReference = 21;
}
namespace tensor {
inline constexpr int kDims = 1, kType = 2, kSegment = 3, kFloats = 4, kInt32s = 5, kInt64s = 7, kName = 8, kRaw = 9,
                     kDoubles = 10, kUint64s = 11, kExternal = 13, kLocation = 14;
}
/// Of a key with its value.
namespace entry {
inline constexpr int kKey = 1, kValue = 2;
}
namespace value_info {
inline constexpr int kName = 1, kType = 2;
}
/// Of a type, the tensor type in it, that one's shape, and an axis of the shape.
namespace type {
inline constexpr int kTensor = 1, kDenotation = 6, kElement = 1, kShape = 2, kAxis = 1, kLength = 1;
}

}  // namespace fragflow::onnx_field
