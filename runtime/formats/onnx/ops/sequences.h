#pragma once

#include <string_view>

#include "runtime/formats/common/op_inputs.h"

// A sequence of tensors is an object that holds `Tensors`.

namespace fragflow {

/// The ops whose first input is a sequence. No other input of an op is one.
inline constexpr std::string_view kOnnxSequenceReaders[] = {"ConcatFromSequence", "SequenceAt", "SequenceErase",
                                                            "SequenceInsert", "SequenceLength"};

Tensor make_onnx_sequence(const OpInputs& in, Tensors items);
/// Throws if the input is no sequence.
const Tensors& onnx_sequence_input(const OpInputs& in, int index);
/// The op `SequenceInsert`.
Tensor insert_in_onnx_sequence(const OpInputs& in);

}  // namespace fragflow
