#include <algorithm>

#include "base/errors.h"
#include "base/shapes.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/tflite/constants.h"

// A sparse constant is a tree with a level for each axis, and for each axis that is cut into blocks. Its leaves are the
// stored values, in order.

namespace fragflow::tflite {
namespace {

struct Level {
  int length = 0;
  /// Of the dense array, in elements.
  std::int64_t stride = 0;
  bool is_sparse = false;
  /// The children of parent p are `indices[segments[p]]` up to `indices[segments[p + 1]]`.
  std::vector<int> segments{};
  std::vector<int> indices{};
};

/// A union of vectors, whose kind is in `slot`.
std::vector<int> index_vector(const Table& level, int slot) {
  const auto widened = [](const auto& values) { return std::vector<int>(values.begin(), values.end()); };
  const int kind = level.scalar<std::uint8_t>(slot);
  const Table holder = level.table(slot + 1);
  if (kind == 1) return holder.list<int>(0);
  if (kind == 2) return widened(holder.list<std::uint16_t>(0));
  if (kind == 3) return widened(holder.list<std::uint8_t>(0));
  throw invalid_argument("its sparse indices are of kind {}, expected 1 to 3", kind);
}

Level read_level(const Table& table, int length, std::int64_t stride) {
  Level level{length, stride, table.scalar<bool>(0)};
  if (!level.is_sparse) {
    const int size = table.scalar<int>(1);
    if (size != length) throw invalid_argument("a dense level has size {}, expected {}", size, length);
    return level;
  }
  level.segments = index_vector(table, 2);
  level.indices = index_vector(table, 4);
  const std::vector<int>& ends = level.segments;
  if (ends.empty() || ends[0] < 0 || !std::ranges::is_sorted(ends) || ends.back() > std::ssize(level.indices)) {
    throw invalid_argument("its sparse segments do not ascend within its {} indices", level.indices.size());
  }
  for (const int index : level.indices) {
    if (index < 0 || index >= length)
      throw invalid_argument("a sparse index is {}, expected 0 to {}", index, length - 1);
  }
  return level;
}

std::vector<Level> read_levels(const Table& sparsity, const Shape& shape) {
  const std::vector<int> order = sparsity.list<int>(0);
  const std::vector<int> blocked = sparsity.list<int>(1);
  const std::vector<Table> tables = sparsity.tables(2);
  const int rank = shape.rank();
  if (std::ssize(blocked) > rank || tables.size() != order.size() ||
      !std::ranges::is_permutation(order, numbers_below(rank + static_cast<int>(blocked.size())))) {
    throw invalid_argument("its {} sparse levels are not one for each of its {} axes and {} blocks", tables.size(),
                           rank, blocked.size());
  }
  std::vector<int> blocks(rank, 0);
  for (std::size_t i = 0; i < order.size(); ++i) {
    if (order[i] < rank) continue;
    const int axis = blocked[order[i] - rank];
    const int size = tables[i].scalar<int>(1);
    if (axis < 0 || axis >= rank || blocks[axis] != 0 || size < 1 || shape[axis] % size != 0) {
      throw invalid_argument("it has blocks of {} along axis {}, expected them to divide {}", size, axis, shape);
    }
    blocks[axis] = size;
  }
  std::vector<Level> levels;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const bool is_within_block = order[i] >= rank;
    const int axis = is_within_block ? blocked[order[i] - rank] : order[i];
    const int block = std::max(blocks[axis], 1);
    const std::int64_t stride = span_of(shape, axis + 1, rank);
    levels.push_back(is_within_block ? read_level(tables[i], block, stride)
                                     : read_level(tables[i], shape[axis] / block, stride * block));
  }
  return levels;
}

struct SparseWalk {
  /// Copies the leaves below the node with this position in its level.
  void visit(std::size_t depth, std::int64_t position, std::int64_t target) {
    if (depth == levels.size()) {
      if (position >= std::ssize(values) / size) {
        throw invalid_argument("its buffer has {} values, expected one for each sparse index",
                               std::ssize(values) / size);
      }
      std::copy_n(values.data() + position * size, size, dense.data() + target * size);
      return;
    }
    const Level& level = levels[depth];
    if (!level.is_sparse) {
      for (int i = 0; i < level.length; ++i) visit(depth + 1, position * level.length + i, target + i * level.stride);
      return;
    }
    if (position + 1 >= std::ssize(level.segments)) {
      throw invalid_argument("a sparse level has {} segments, expected one for each parent", level.segments.size() - 1);
    }
    for (int child = level.segments[position]; child < level.segments[position + 1]; ++child) {
      visit(depth + 1, child, target + level.indices[child] * level.stride);
    }
  }

  std::vector<Level> levels;
  std::string_view values;
  int size;
  std::string dense{};
};

}  // namespace

std::string densify(const TensorInfo& tensor) {
  if (tensor.type->bits < 8) throw unimplemented("it is sparse and {}, expected whole bytes", tensor.type->name);
  if (tensor.shape.elements() == 0) return {};
  SparseWalk walk{read_levels(tensor.sparsity, tensor.shape), tensor.data, tensor.type->bits / 8};
  walk.dense.resize(tensor.shape.elements() * walk.size);
  walk.visit(0, 0, 0);
  return std::move(walk.dense);
}

}  // namespace fragflow::tflite
