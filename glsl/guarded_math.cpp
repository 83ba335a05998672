#include "glsl/library.h"

// GLSL leaves its functions undefined outside their domains, promises nothing for NaN, and gives no precision for
// trigonometry. These give IEEE's special values and a few units in the last place on any device. None has a loop,
// and none relies on the order of float operations, which compilers are free to change.

namespace fragflow::glsl {
namespace {

constexpr LibraryEntry kGuardedMath[] = {
    {"keep_nan", "float keep_nan(float x, float otherwise) { return is_nan(x) ? x : otherwise; }\n"},
    {"sign_bit", "bool sign_bit(float x) { return floatBitsToInt(x) < 0; }\n"},
    {"copy_sign", R"glsl(
// Not by masks: with AVX-512, the llvmpipe of Mesa 25 miscompiles a choice between a word and a blend of its bits.
float copy_sign(float magnitude, float from) { return sign_bit(from) ? -abs(magnitude) : abs(magnitude); }
)glsl"},
    {"are_ordered", R"glsl(
bool are_ordered(float a, float b) { return !is_nan(a) && !is_nan(b); }
bool are_ordered(int a, int b) { return true; }
bool are_ordered(vec2 a, vec2 b) { return are_ordered(a.x, b.x) && are_ordered(a.y, b.y); }
)glsl"},
    {"guarded_max", R"glsl(
float guarded_max(float a, float b) { return keep_nan(a, keep_nan(b, max(a, b))); }
int guarded_max(int a, int b) { return max(a, b); }
)glsl"},
    // As an int, every negative number is at most -Infinity, and every NaN is above it.
    {"guarded_relu", R"glsl(
float guarded_relu(float x) { return intBitsToFloat(floatBitsToInt(x) > -0x800000 ? floatBitsToInt(x) : 0); }
)glsl"},
    {"guarded_min", R"glsl(
float guarded_min(float a, float b) { return keep_nan(a, keep_nan(b, min(a, b))); }
int guarded_min(int a, int b) { return min(a, b); }
)glsl"},
    {"guarded_int", R"glsl(
int guarded_int(float x) {
  return is_nan(x) ? 0 : x >= 2147483648.0 ? 2147483647 : int(clamp(x, -2147483648.0, 2147483520.0));
}
)glsl"},

    {"guarded_divide", R"glsl(
float guarded_divide(float a, float b) {
  if (b == 0.0 && !is_nan(b)) return a == 0.0 || is_nan(a) ? NAN : sign_bit(a) == sign_bit(b) ? INFINITY : -INFINITY;
  float scale = abs(b) > 1e37 ? 0.125 : 1.0;  // The reciprocal of a huge divisor would flush to 0.
  return (a * scale) / (b * scale);
}
)glsl"},
    {"guarded_floor_divide", R"glsl(
float guarded_floor_divide(float a, float b) {
  float ratio = guarded_divide(a, b);
  float nearest = roundEven(ratio);  // The ratio may fall just short of a whole number.
  bool is_over = b > 0.0 ? nearest * b > a : nearest * b < a;
  return is_over && abs(ratio) < 8388608.0 && !is_inf(b) ? nearest - 1.0 : nearest;
}
int guarded_floor_divide(int a, int b) {
  if (b == 0) return 0;
  uint dividend = a < 0 ? 0u - uint(a) : uint(a);
  uint divisor = b < 0 ? 0u - uint(b) : uint(b);
  bool is_negative = (a < 0) != (b < 0);
  int magnitude = int((is_negative ? dividend + divisor - 1u : dividend) / divisor);
  return is_negative ? -magnitude : magnitude;
}
)glsl"},
    {"guarded_mod", R"glsl(
// x * y mod m, for x and y below 2^25 and m of 24 bits. The products wrap around, but their difference is small.
int product_mod(int x, int y, int m) {
  float inverse = 1.0 / float(m);
  int r = x * y - int(float(x) * float(y) * inverse) * m;
  r -= int(floor(float(r) * inverse)) * m;
  return r < 0 ? r + m : r >= m ? r - m : r;
}
// Exact for any ratio: with significands p and m, and exponents d apart, the remainder is p * 2^d mod m.
float guarded_mod(float a, float b) {
  if (!are_ordered(a, b) || is_inf(a) || abs(b) < 1.17549435e-38) return NAN;
  float r = a;
  if (abs(a) >= abs(b)) {
    ivec2 bits = floatBitsToInt(abs(vec2(a, b)));
    int m = (bits.y & 0x7fffff) | 0x800000;
    int d = (bits.x >> 23) - (bits.y >> 23);
    int power = 1 << (d >> 4);
    power = product_mod(power, power << ((d >> 3) & 1), m);
    power = product_mod(power, power << ((d >> 2) & 1), m);
    power = product_mod(power, power << ((d >> 1) & 1), m);
    power = product_mod(power, power << (d & 1), m);
    float fraction = float(product_mod((bits.x & 0x7fffff) | 0x800000, power, m)) / 8388608.0;
    r = copy_sign(fraction * intBitsToFloat(bits.y & 0x7f800000), a);
  }
  return r != 0.0 && sign_bit(r) != sign_bit(b) ? r + b : r;
}
int guarded_mod(int a, int b) { return b == 0 ? 0 : a - guarded_floor_divide(a, b) * b; }
)glsl"},
    {"guarded_sqrt", R"glsl(
float guarded_sqrt(float x) { return x < 0.0 ? NAN : x == 0.0 || is_inf(x) ? x : keep_nan(x, sqrt(x)); }
)glsl"},
    {"guarded_rsqrt", R"glsl(
float guarded_rsqrt(float x) {
  return keep_nan(x, x < 0.0 ? NAN : x == 0.0 ? copy_sign(INFINITY, x) : is_inf(x) ? 0.0 : inversesqrt(x));
}
)glsl"},

    {"guarded_exp", R"glsl(
float guarded_exp(float x) { return keep_nan(x, x > 88.72283 ? INFINITY : x < -87.33654 ? 0.0 : exp(x)); }
)glsl"},
    {"guarded_expm1", R"glsl(
float guarded_expm1(float x) {
  float tail = 1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0 + x * (1.0 / 40320.0)));
  float series = x + x * x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * tail)));
  return abs(x) < 0.5 ? series : guarded_exp(x) - 1.0;
}
)glsl"},
    {"log_near_one", R"glsl(
// log(1 + f) = 2 atanh(f / (2 + f)), for 1 + f between sqrt(1/2) and sqrt(2).
float log_near_one(float f) {
  float s = f / (2.0 + f);
  float z = s * s;
  return s * (2.0 + z * (2.0 / 3.0 + z * (2.0 / 5.0 + z * (2.0 / 7.0 + z * (2.0 / 9.0)))));
}
)glsl"},
    {"guarded_log", R"glsl(
float guarded_log(float x) {
  int exponent = (floatBitsToInt(x) - 0x3f3504f3) >> 23;  // Those are the bits of sqrt(1/2).
  float significand = intBitsToFloat(floatBitsToInt(x) - (exponent << 23));
  float y = float(exponent) * 0.693147181 + log_near_one(significand - 1.0);
  return keep_nan(x, x < 0.0 ? NAN : x < 1.17549435e-38 ? -INFINITY : is_inf(x) ? x : y);
}
)glsl"},
    {"guarded_log1p", R"glsl(
float guarded_log1p(float x) { return x > -0.29 && x < 0.41 ? log_near_one(x) : guarded_log(1.0 + x); }
)glsl"},
    {"guarded_pow", R"glsl(
float guarded_pow(float a, float b) {
  if (!is_nan(b) && b == 0.0 || !is_nan(a) && a == 1.0) return 1.0;
  if (!are_ordered(a, b)) return NAN;
  float base = abs(a);
  bool is_whole = floor(b) == b;
  if (a < 0.0 && !is_whole && !is_inf(a)) return NAN;
  float y = base == 1.0 ? 1.0 : guarded_exp(b * guarded_log(base));
  if (is_whole && abs(b) < 16.0) {  // Multiplying keeps small whole powers exact.
    int n = int(abs(b));
    float square = base * base;
    float fourth = square * square;
    y = ((n & 1) != 0 ? base : 1.0) * ((n & 2) != 0 ? square : 1.0) * ((n & 4) != 0 ? fourth : 1.0) *
        ((n & 8) != 0 ? fourth * fourth : 1.0);
    if (b < 0.0) y = guarded_divide(1.0, y);
  }
  return is_whole && floor(0.5 * b) != 0.5 * b ? copy_sign(y, a) : y;
}
// Square and multiply, on (result, base, exponent).
ivec3 power_bit(ivec3 s) { return ivec3((s.z & 1) != 0 ? s.x * s.y : s.x, s.y * s.y, s.z >> 1); }
ivec3 power_nibble(ivec3 s) { return power_bit(power_bit(power_bit(power_bit(s)))); }
ivec3 power_half_word(ivec3 s) { return power_nibble(power_nibble(power_nibble(power_nibble(s)))); }
int guarded_pow(int a, int b) {
  return b < 0 && a != 1 && a != -1 ? 0 : power_half_word(power_half_word(ivec3(1, a, b))).x;
}
)glsl"},

    {"guarded_sigmoid", R"glsl(
float guarded_sigmoid(float x) { return keep_nan(x, x < -87.0 ? 0.0 : 1.0 / (1.0 + exp(-min(x, 87.0)))); }
)glsl"},
    {"guarded_softplus", R"glsl(
float guarded_softplus(float x) { return keep_nan(x, max(x, 0.0) + guarded_log1p(guarded_exp(-abs(x)))); }
)glsl"},
    {"guarded_tanh", R"glsl(
float guarded_tanh(float x) {
  float e = guarded_expm1(2.0 * min(abs(x), 9.0));
  return keep_nan(x, copy_sign(abs(x) > 9.0 ? 1.0 : min(e / (e + 2.0), 1.0), x));
}
)glsl"},
    {"guarded_cosh", R"glsl(
float guarded_cosh(float x) {
  float e = guarded_exp(abs(x));
  return abs(x) < 80.0 ? 0.5 * (e + 1.0 / e) : guarded_exp(abs(x) - 0.693147181);
}
)glsl"},
    {"guarded_sinh", R"glsl(
float guarded_sinh(float x) {
  float e = guarded_expm1(abs(x));
  return copy_sign(abs(x) < 20.0 ? 0.5 * (e + e / (e + 1.0)) : guarded_cosh(x), x);
}
)glsl"},
    {"guarded_asinh", R"glsl(
float guarded_asinh(float x) {
  if (abs(x) > 1e9) return copy_sign(guarded_log(abs(x)) + 0.693147181, x);
  return copy_sign(guarded_log1p(abs(x) + x * x / (1.0 + sqrt(1.0 + x * x))), x);
}
)glsl"},
    {"guarded_acosh", R"glsl(
float guarded_acosh(float x) {
  if (x > 1e9) return guarded_log(x) + 0.693147181;
  float t = max(x - 1.0, 0.0);
  return keep_nan(x, x < 1.0 ? NAN : guarded_log1p(t + guarded_sqrt(t * (t + 2.0))));
}
)glsl"},
    {"guarded_atanh", R"glsl(
float guarded_atanh(float x) {
  return abs(x) > 1.0 ? NAN : copy_sign(0.5 * guarded_log1p(guarded_divide(2.0 * abs(x), 1.0 - abs(x))), x);
}
)glsl"},
    {"erfc_of_magnitude", R"glsl(
// The series is a minimax fit of erfc(x) exp(x^2), within a relative 4.4e-7 for x up to 10.
float erfc_of_magnitude(float x) {
  float t = 1.0 / (1.0 + 0.4 * min(abs(x), 10.0));
  float tail = -0.184072471 + t * (0.494489644 + t * (-0.292078305 + t * 0.0512255911));
  float series = t * (0.22545986 + t * (0.229671721 + t * (0.176953981 + t * (0.298349555 + t * tail))));
  return series * guarded_exp(-x * x);
}
)glsl"},
    {"guarded_erfc", R"glsl(
float guarded_erfc(float x) { return x < 0.0 ? 2.0 - erfc_of_magnitude(x) : erfc_of_magnitude(x); }
)glsl"},
    {"guarded_erf", R"glsl(
float guarded_erf(float x) {
  float z = x * x;
  float series = 1.0 - z * (1.0 / 3.0 - z * (0.1 - z * (1.0 / 42.0 - z * (1.0 / 216.0 - z * (1.0 / 1320.0)))));
  return abs(x) < 0.5 ? 1.128379167 * x * series : copy_sign(1.0 - erfc_of_magnitude(x), x);
}
)glsl"},
    {"normal_cdf", R"glsl(
float normal_cdf(float x) {
  float tail = 0.5 * erfc_of_magnitude(0.707106781 * x);
  return x < 0.0 ? tail : 1.0 - tail;
}
)glsl"},

    {"cos_and_sin", R"glsl(
// The 32 bits of 2^-32 / (2 pi) that start `first` places after the point.
uint turn_bits(int first) {
  const uint words[8] = uint[8](0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u,
                                0x7f9458eau);
  return (words[first >> 5] << (first & 31)) | ((words[(first >> 5) + 1] >> 1) >> (31 - (first & 31)));
}
// The upper word of a product, for an `a` of 24 bits.
uint upper_product(uint a, uint b) {
  uint middle = (a & 0xffffu) * (b >> 16) + (((a & 0xffffu) * (b & 0xffffu)) >> 16);
  return (a >> 16) * (b >> 16) + (middle >> 16) + (((a >> 16) * (b & 0xffffu) + (middle & 0xffffu)) >> 16);
}
// Takes the fraction of a turn in 64-bit fixed point (Payne and Hanek's method), so that any angle is precise.
vec2 cos_and_sin(float x) {
  if (is_nan(x) || is_inf(x)) return vec2(NAN);
  float r = abs(x);
  uint quadrant = 0u;
  if (r > 0.785) {
    uint significand = (floatBitsToUint(r) & 0x7fffffu) | 0x800000u;
    int first = clamp((floatBitsToInt(r) >> 23) - 118, 0, 136);
    uint middle = turn_bits(first + 32);
    uint carried = upper_product(significand, turn_bits(first + 64));
    uint low = significand * middle + carried;
    uint high = significand * turn_bits(first) + upper_product(significand, middle) + uint(low < carried);
    quadrant = (high + 0x20000000u) >> 30;
    r = (float(int(high - (quadrant << 30))) + float(low >> 8) / 16777216.0) * 1.46291808e-9;
  }
  float z = r * r;
  float c = 1.0 - z * (0.5 - z * (1.0 / 24.0 - z * (1.0 / 720.0 - z * (1.0 / 40320.0))));
  float s = r - r * z * (1.0 / 6.0 - z * (1.0 / 120.0 - z * (1.0 / 5040.0 - z * (1.0 / 362880.0))));
  vec2 point = (quadrant & 1u) != 0u ? vec2(-s, c) : vec2(c, s);
  if (quadrant >= 2u) point = -point;
  return vec2(point.x, sign_bit(x) ? -point.y : point.y);
}
)glsl"},
    {"guarded_tan", R"glsl(
float guarded_tan(float x) {
  vec2 point = cos_and_sin(x);
  return point.y / point.x;
}
)glsl"},
    {"guarded_atan2", R"glsl(
float guarded_atan2(float y, float x) {
  if (!are_ordered(y, x)) return NAN;
  float lesser = min(abs(x), abs(y));
  float greater = max(abs(x), abs(y));
  float t = lesser == 0.0 ? 0.0 : lesser == greater ? 1.0 : guarded_divide(lesser, greater);
  bool is_turned = t > 0.414213562;  // Turning by an eighth keeps the series short.
  if (is_turned) t = (t - 1.0) / (t + 1.0);
  float z = t * t;
  float tail = 1.0 / 9.0 - z * (1.0 / 11.0 - z * (1.0 / 13.0 - z * (1.0 / 15.0)));
  float angle = t - t * z * (1.0 / 3.0 - z * (0.2 - z * (1.0 / 7.0 - z * tail)));
  if (is_turned) angle += 0.785398163;
  if (abs(y) > abs(x)) angle = 1.570796327 - angle;
  return copy_sign(sign_bit(x) ? 3.141592654 - angle : angle, y);
}
)glsl"},

    {"complex_product", R"glsl(
vec2 complex_product(vec2 a, vec2 b) { return vec2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
)glsl"},
    {"complex_magnitude", R"glsl(
float complex_magnitude(vec2 z) {
  if (is_inf(z.x) || is_inf(z.y)) return INFINITY;
  float greater = guarded_max(abs(z.x), abs(z.y));
  float ratio = greater == 0.0 ? 0.0 : guarded_divide(min(abs(z.x), abs(z.y)), greater);
  return greater * sqrt(1.0 + ratio * ratio);
}
)glsl"},
    {"complex_ratio", R"glsl(
vec2 complex_ratio(vec2 a, vec2 b) {
  float size = complex_magnitude(b);  // Its square could overflow.
  vec2 turned = size == 0.0 ? a : complex_product(a, vec2(guarded_divide(b.x, size), -guarded_divide(b.y, size)));
  return vec2(guarded_divide(turned.x, size), guarded_divide(turned.y, size));
}
)glsl"},
};

}  // namespace

std::span<const LibraryEntry> guarded_math_library() { return kGuardedMath; }

}  // namespace fragflow::glsl
