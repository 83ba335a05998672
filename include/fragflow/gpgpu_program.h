/// @file
/// Ops of your own, written in GLSL.

#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fragflow/backend_options.h"
#include "fragflow/conv_info.h"
#include "fragflow/dtype.h"
#include "fragflow/shape.h"

FRAGFLOW_API_BEGIN
namespace fragflow {

/// The most loop iterations that one fragment may run. Some drivers silently cut longer shaders short.
inline constexpr std::int64_t kLoopBudget = 32'768;

/// The value of a `$name` in a shader: a bool, an int, a float, or a list of 1 to 16 ints or floats. The C++ type sets
/// the GLSL type, so write `1.0` for a float. A list of 2 to 4 is an `ivec` or a `vec`, and any other is an array. Both
/// take `[i]`.
class ShaderValue {
 public:
  /// The GLSL type of the value, or of the list's items.
  enum class Type { boolean, integer, real };

  /// A `bool`.
  ShaderValue(bool value);
  /// An `int`.
  ShaderValue(int value);
  /// A `float`.
  ShaderValue(float value);
  /// A `float`, rounded.
  ShaderValue(double value) : ShaderValue(static_cast<float>(value)) {}
  /// Text would otherwise become a `bool`.
  ShaderValue(const char*) = delete;
  /// A list of ints.
  ShaderValue(std::span<const int> list);
  /// A list of floats.
  ShaderValue(std::span<const float> list);
  /// A list of ints. Braces make a list even around one value.
  ShaderValue(std::initializer_list<int> list) : ShaderValue(std::span{list.begin(), list.size()}) {}
  /// A list of floats. Braces make a list even around one value.
  ShaderValue(std::initializer_list<float> list) : ShaderValue(std::span{list.begin(), list.size()}) {}
  /// A list of ints.
  ShaderValue(const std::vector<int>& list) : ShaderValue(std::span{list}) {}
  /// A list of floats.
  ShaderValue(const std::vector<float>& list) : ShaderValue(std::span{list}) {}
  /// A list with an int for each spatial axis.
  template <int N>
  ShaderValue(const Extent<N>& extent) : ShaderValue(std::span<const int>{extent.data(), extent.size()}) {}

  /// The GLSL type of the value, or of the list's items.
  Type type() const noexcept { return type_; }
  /// Whether the value is a list, even one of a single item.
  bool is_list() const noexcept { return is_list_; }
  /// The items, with a float as its bits.
  std::span<const std::int32_t> words() const noexcept { return {words_.data(), size_}; }

 private:
  Type type_;
  bool is_list_ = false;
  std::size_t size_ = 1;
  std::array<std::int32_t, 16> words_{};
};

/// Binds `$name` in a shader.
struct ShaderParameter {
  std::string name;   ///< Without the `$`.
  ShaderValue value;  ///< It also sets the GLSL type.
};

/// How a shader reads an input.
enum class Access {
  as_output,  ///< By texel if the program writes texels, otherwise by element.
  element,    ///< By element only, which suits more layouts without a copy.
  fours,      ///< By texel, in groups of four rows. A layout that keeps those together gets a faster shader.
  tiles,      ///< The same, but any other layout is repacked, once. Use it for weights.
};

/// A tensor that a shader reads.
struct ProgramInput {
  /// An input that is indexed by its own shape.
  ProgramInput(const char* name) : name{name} {}
  /// An input with a view, or with another kind of access.
  ProgramInput(std::string name, std::optional<Shape> view = {}, Access access = Access::as_output)
      : name{std::move(name)}, view{std::move(view)}, access{access} {}

  std::string name;           ///< The `x` of `get_x` and `x_texel`.
  std::optional<Shape> view;  ///< The shape to index by, if not the tensor's own. The element count is the same.
  Access access = Access::as_output;  ///< How the shader reads it.
};

/// The tensor that a shader writes.
struct ProgramOutput {
  Shape shape;                   ///< What `main` is called for each element or block of.
  DType dtype = DType::float32;  ///< float32, int32 or bool.
  /// 0 for a `main` that computes one element. Otherwise `main` computes this many texels: 1, 2, 4, 8 or a whole axis,
  /// within the device's draw buffers. A texel is four values of the last axis, and the texels of a block are
  /// neighbours on the axis before the last.
  int block = 0;
  /// Whether a block may run on from the end of its axis into the next row, instead of being padded there.
  bool block_wraps = false;
  /// Keeps 32 bits under `Precision::half`.
  bool full_precision = false;
  /// The block's second axis: `main` computes this many neighbouring texels (1, 2 or 4) in each of its rows. It must
  /// divide a row's texels, and saves work only in the compute stage.
  int span = 1;
};

/// GLSL in a string literal. Its address stands for it, so a program that is already compiled never reads it.
class ShaderPiece {
 public:
  /// Takes a string literal, or another compile-time constant.
  consteval ShaderPiece(const char* text) : text_{text} {}

  /// The GLSL.
  constexpr const char* text() const noexcept { return text_; }

 private:
  const char* text_;
};

/// Everything that defines a program. docs/shaders.md lists what `user_code` can call.
struct ProgramSpec {
  std::string name = "GPGPUProgram";         ///< Names the program in errors, profiles and dumps.
  std::vector<ProgramInput> inputs{};        ///< One for each tensor that it is run on.
  ProgramOutput output{};                    ///< What it writes.
  std::vector<ShaderParameter> constants{};  ///< Compiled in: each new value makes a new shader.
  std::vector<ShaderParameter> uniforms{};   ///< Set at each draw: use these for sizes and offsets.
  std::int64_t iterations = 0;               ///< An upper bound on the passes through all loops in one call of `main`.
  std::string user_code{};                   ///< GLSL ES 3.00 that defines `void main()`.
  std::vector<ShaderPiece> pieces{};         ///< More GLSL, which comes before `user_code` or in place of it.
  int unrolled = 1;  ///< About how many fetches or multiply-adds one iteration makes for each texel of the block.
  Stage stage = Stage::automatic;  ///< Where it runs, if the device can and `BackendOptions::stage` leaves it open.
};

/// An op as a shader. `Backend::run` compiles it once, and draws it into a new tensor.
class GPGPUProgram {
 public:
  /// Nothing is checked or compiled until it runs.
  explicit GPGPUProgram(ProgramSpec spec) : spec_{std::move(spec)} {}

  /// What the program was made from.
  const ProgramSpec& spec() const noexcept { return spec_; }

 private:
  ProgramSpec spec_;
};

}  // namespace fragflow
FRAGFLOW_API_END
