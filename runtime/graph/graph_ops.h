#pragma once

#include <any>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "fragflow/autodiff.h"
#include "runtime/graph/graph.h"

// The ops that only a graph has. They have no kernels: the passes and the executor know them.

namespace fragflow {

/// How deep loops, branches and calls may nest. A format's reader refuses more.
inline constexpr int kMaxControlNesting = 32;

/// Tells variables apart, as a key of sets and maps: all copies of a variable share the string of its name.
using VariableId = const std::string*;
inline VariableId id_of(const Variable& variable) { return &variable.name(); }

inline constexpr OpDef kArgument{"Argument"};
/// Its attrs are a `Tensor`, usually one on the host.
inline constexpr OpDef kConstant{"Constant"};
/// Its attrs are a `Variable`.
inline constexpr OpDef kWeight{"Weight"};

/// A function of public ops that needs its inputs' shapes, or the values of small ones, as most ops of a file do. It is
/// traced once those are known. If it needs a value that only a run has, it runs then, op by op.
struct Composite {
  /// What `Model::summary` counts it as.
  std::string name;
  /// An input or a result may be undefined, for a value that is absent.
  std::function<Tensors(Tensors inputs)> function;
  /// What its format needs to save it.
  std::any source{};
};
/// Its attrs are a `std::shared_ptr<const Composite>`.
inline constexpr OpDef kComposite{"Composite"};

/// Its first input in inference, its second in training mode; only that one is computed. Its attrs are a
/// `std::optional<Variable>`: while that weight is frozen, it is always the first.
inline constexpr OpDef kInTraining{"InTraining"};

/// What a run gathers besides its results.
struct RunContext {
  struct Update {
    Variable variable;
    Tensor value;
  };

  bool training = false;
  /// Whether a loss will read the results, and so their logits.
  bool keeps_logits = false;
  /// Whether filters and matrices that follow from weights alone are kept in 16 bits.
  bool has_half_weights = false;
  /// New values of variables that are state, such as moving means.
  std::vector<Update> updates{};
  /// Scalars that regularizers of activations add to a training loss.
  Tensors penalties{};
  /// For `kCallback`: eager code in the middle of a graph, such as a loss between a model and its gradient.
  std::function<Tensors(const Tensors&)> callback{};
  /// For a run that is spread over time, each variable's value at its start.
  std::shared_ptr<const std::unordered_map<VariableId, Tensor>> snapshot{};

  /// A variable's value when the run started.
  Tensor initial(const Variable& variable) const;
  /// A variable's value with this run's updates so far, to read or to replace.
  Tensor& latest(const Variable& variable);
  /// Assigns the updates. Call it once all else has succeeded.
  void commit() const;
};

/// It gives its first input, after calling its attrs, an `Effect`, with the others.
inline constexpr OpDef kEffect{"Effect"};
using Effect = std::function<void(const Tensors& operands, RunContext& context)>;

/// Gives what `RunContext::callback` makes of its inputs.
inline constexpr OpDef kCallback{"Callback"};

// Control flow. If the first input of one is absent, so are all its outputs.

/// Runs its body on its inputs.
inline constexpr OpDef kCall{"Call"};
/// The same, but it keeps the results until an input changes.
inline constexpr OpDef kRemember{"Remember"};
/// Its first input picks the body that runs on the others: the first of two if it is true.
inline constexpr OpDef kIf{"If"};
/// The same by an index, where one out of range picks the last.
inline constexpr OpDef kCase{"Case"};
/// Replaces its inputs with the results of its second body, for as long as its first holds of them.
inline constexpr OpDef kWhile{"While"};

/// Runs its body along the first axis of some sequences. The inputs are the sequences, the states and constants; the
/// body takes an item of each sequence, the states and the constants, and gives the next states and some items. The
/// outputs are the last states, and those items stacked.
inline constexpr OpDef kScan{"Scan"};
struct ScanLayout {
  int sequences = 1;
  int states = 0;
};

inline const Composite& composite_of(const Node& node) { return *node.attrs_as<std::shared_ptr<const Composite>>(); }

/// A node of `kComposite`, whose outputs' types are unknown.
Node composite_node(Composite composite, Edges inputs, int outputs, std::shared_ptr<const Origin> origin = {});

/// The variables that a graph and its bodies read.
std::vector<Variable> variables_read(const Graph& graph);

/// A value that flows along edges but is no array, such as a list of tensors. Only composites can look inside.
Tensor make_object(std::any contents, const Tensor& sibling);
bool is_object(const Tensor& value);
/// The contents of an object, or else null. They may be changed only while no other tensor refers to them.
std::any* object_contents(const Tensor& value);
bool is_sole_owner(const Tensor& value);

/// The truth of a condition: a scalar that is not zero, or any other tensor that is not empty.
bool is_true(const Tensor& condition);

}  // namespace fragflow
