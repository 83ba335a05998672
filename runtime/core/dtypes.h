#pragma once

#include <initializer_list>
#include <string>

#include "fragflow/dtype.h"

namespace fragflow {

/// A set of dtypes.
class DTypes {
 public:
  constexpr DTypes(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= 1U << static_cast<unsigned>(dtype);
  }
  constexpr bool contains(DType dtype) const { return ((bits_ >> static_cast<unsigned>(dtype)) & 1U) != 0; }
  constexpr DTypes operator|(DTypes others) const {
    others.bits_ |= bits_;
    return others;
  }

 private:
  unsigned bits_ = 0;
};

/// The names in the set, as "float32, int32".
std::string to_string(DTypes dtypes);

inline constexpr DTypes kFloat{DType::float32};
inline constexpr DTypes kInt{DType::int32};
inline constexpr DTypes kBool{DType::boolean};
inline constexpr DTypes kComplex{DType::complex64};
inline constexpr DTypes kNumeric{DType::float32, DType::int32};
inline constexpr DTypes kReal{DType::float32, DType::int32, DType::boolean};
inline constexpr DTypes kAnyDType{DType::float32, DType::int32, DType::boolean, DType::complex64};
inline constexpr DTypes kDifferentiable{DType::float32, DType::complex64};

}  // namespace fragflow
