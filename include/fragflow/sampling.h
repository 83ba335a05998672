/// @file
/// How an image is read between and beyond its pixels.

#pragma once

#include "fragflow/api.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// How an image is read between its pixels.
enum class Interpolation { nearest, bilinear };

/// What `transform` reads outside an image `a b c`.
enum class FillMode {
  constant,  ///< `k k | a b c | k k`
  reflect,   ///< `b a | a b c | c b`
  wrap,      ///< `c | a b c | a`, and further out as in TensorFlow
  nearest,   ///< `a a | a b c | c c`
};

}  // namespace fragflow
FRAGFLOW_API_END
