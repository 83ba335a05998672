#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstdint>
#include <deque>
#include <string>
#include <variant>
#include <vector>

#include "fragflow/fragflow.h"
#include "runtime/executor/executor.h"
#include "runtime/formats/tflite/schema.h"
#include "runtime/formats/tflite/tflite.h"
#include "tests/support/support.h"

// Writes TensorFlow Lite files.

namespace fragflow::test::lite {

using Kind = tflite::OptionsKind;
using Ints = std::vector<int>;
using Floats = std::vector<float>;

enum Type { f32, f16, i32, u8, i64, text, boolean, i16, c64, i8, handle = 13, u32 = 15, i4 = 17 };

struct Field;
/// A table of a flatbuffer.
struct Flat {
  std::vector<Field> fields;
};
/// An int also serves for a narrower field, since its low byte comes first.
struct Field {
  int slot;
  std::variant<int, float, std::uint64_t, std::string, Ints, Floats, std::vector<std::int64_t>, Flat, std::vector<Flat>>
      value;
};

inline flatbuffers::Offset<void> write_table(flatbuffers::FlatBufferBuilder& out, const Flat& table) {
  const auto write_child = [&]<typename T>(const T& value) -> flatbuffers::Offset<void> {
    if constexpr (std::is_arithmetic_v<T>) {
      return 0;
    } else if constexpr (std::is_same_v<T, std::string>) {
      return out.CreateString(value).Union();
    } else if constexpr (std::is_same_v<T, Flat>) {
      return write_table(out, value);
    } else if constexpr (std::is_same_v<T, std::vector<Flat>>) {
      std::vector<flatbuffers::Offset<void>> tables;
      for (const Flat& each : value) tables.push_back(write_table(out, each));
      return out.CreateVector(tables).Union();
    } else {
      return out.CreateVector(value).Union();
    }
  };
  std::vector<flatbuffers::Offset<void>> children;
  for (const Field& field : table.fields) children.push_back(std::visit(write_child, field.value));
  const auto start = out.StartTable();
  for (std::size_t i = 0; i < children.size(); ++i) {
    const auto at = flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(table.fields[i].slot));
    out.AddOffset(at, children[i]);
    std::visit(
        [&]<typename T>(const T& value) {
          if constexpr (std::is_arithmetic_v<T>) out.AddElement(at, value);
        },
        table.fields[i].value);
  }
  return out.EndTable(start);
}

inline std::string flat_bytes(const Flat& root, const char* mark) {
  flatbuffers::FlatBufferBuilder out;
  out.Finish(write_table(out, root), mark);
  return {reinterpret_cast<const char*>(out.GetBufferPointer()), out.GetSize()};
}

template <typename T>
std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// The field of a tensor that makes it quantised.
inline Field levels(const Floats& scales, const std::vector<std::int64_t>& zero_points, int axis = 0) {
  return {4, Flat{{{2, scales}, {3, zero_points}, {6, axis}}}};
}

struct Options {
  Kind kind{};
  std::vector<Field> fields{};
};

struct File;

struct Subgraph {
  /// Tensor `n` is named "t<n>".
  int tensor(Type type, const Ints& shape = {}, std::vector<Field> more = {}) {
    more.insert(more.end(), {{0, shape}, {1, type}, {3, "t" + std::to_string(tensors.size())}});
    tensors.push_back({more});
    return static_cast<int>(tensors.size()) - 1;
  }
  int input(Type type, const Ints& shape, const std::vector<Field>& more = {}) {
    return inputs.emplace_back(tensor(type, shape, more));
  }
  int constant(Type type, const Ints& shape, const std::string& bytes, std::vector<Field> more = {});
  int floats(const Ints& shape, const Floats& values) { return constant(f32, shape, raw(values)); }
  int weight(const Tensor& values) { return floats(values.shape().dims(), values.to_vector()); }
  int ints(const Ints& values) { return constant(i32, {static_cast<int>(values.size())}, raw(values)); }
  int scalar(int value) { return constant(i32, {}, raw(Ints{value})); }
  int state(const Ints& shape) { return tensor(f32, shape, {{5, 1}}); }

  /// A name that is no builtin's is a custom op's.
  void add(const std::string& name, const Ints& from, const Ints& to, const Options& options = {},
           const std::string& custom = {});
  /// An op with one output, which it gives.
  int op(const std::string& name, const Ints& from, const Options& options = {}, Type type = f32,
         const std::vector<Field>& more = {}) {
    const int output = tensor(type, {}, more);
    add(name, from, {output}, options);
    return output;
  }

  File& file;
  Ints inputs{};
  Ints outputs{};
  std::vector<Flat> tensors{};
  std::vector<Flat> operators{};
};

struct File {
  File() = default;
  File(const File&) = delete;

  Subgraph& subgraph() { return subgraphs.emplace_back(Subgraph{*this}); }

  /// Its inputs are named x0, x1 and so on, and its outputs y0, y1.
  void sign(const std::string& key, int index) {
    const auto named = [](const std::string& stem, const Ints& tensors) {
      std::vector<Flat> entries;
      for (const int tensor : tensors) entries.push_back({{{0, stem + std::to_string(entries.size())}, {1, tensor}}});
      return entries;
    };
    signatures.push_back(
        {{{0, named("x", subgraphs[index].inputs)}, {1, named("y", subgraphs[index].outputs)}, {2, key}, {4, index}}});
  }

  std::string bytes() const {
    std::vector<Flat> graphs;
    for (const Subgraph& g : subgraphs)
      graphs.push_back({{{0, g.tensors}, {1, g.inputs}, {2, g.outputs}, {3, g.operators}}});
    return flat_bytes({{{0, 3}, {1, codes}, {2, graphs}, {4, buffers}, {6, metadata}, {7, signatures}}}, "TFL3");
  }

  /// Subgraph 0, and then the signatures. The bytes are gone before any runs.
  std::vector<Model> models() const {
    std::vector<Model> loaded;
    for (auto& [key, graph] : load_tflite(gpu(), bytes())) loaded.push_back(Executor::make_model(std::move(graph)));
    return loaded;
  }
  Model model() const { return models()[0]; }

  std::deque<Subgraph> subgraphs;
  std::vector<Flat> buffers{Flat{}};
  std::vector<Flat> codes;
  std::vector<Flat> signatures;
  std::vector<Flat> metadata;
};

inline int Subgraph::constant(Type type, const Ints& shape, const std::string& bytes, std::vector<Field> more) {
  more.push_back({2, static_cast<int>(file.buffers.size())});
  file.buffers.push_back({{{0, bytes}}});
  return tensor(type, shape, more);
}

inline void Subgraph::add(const std::string& name, const Ints& from, const Ints& to, const Options& options,
                          const std::string& custom) {
  int code = 255;
  while (code >= 0 && tflite::builtin_name(code) != name) --code;
  const int kind = static_cast<int>(options.kind);
  const int slot = kind < 256 ? 3 : 11;
  operators.push_back({{{0, static_cast<int>(file.codes.size())},
                        {1, from},
                        {2, to},
                        {slot, kind % 256},
                        {slot + 1, Flat{options.fields}},
                        {5, custom}}});
  file.codes.push_back(code < 0 ? Flat{{{1, name}, {3, 32}}} : Flat{{{3, code}}});
}

/// Runs a model of one op, whose operands are all inputs.
inline Tensors run_op(const std::string& name, const Tensors& inputs, const Options& options = {},
                      const std::vector<Type>& outputs = {f32}, const std::string& custom = {}) {
  File file;
  Subgraph& g = file.subgraph();
  for (const Tensor& x : inputs) g.input(x.dtype() == DType::int32 ? i32 : f32, x.shape().dims());
  for (const Type type : outputs) g.outputs.push_back(g.tensor(type));
  g.add(name, g.inputs, g.outputs, options, custom);
  return file.model().run(inputs);
}

}  // namespace fragflow::test::lite
