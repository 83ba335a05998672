#include "tests/models/layer_kinds.h"

// Layers with several inputs.

namespace fragflow::test::layer_kinds {

Rows merging_rows() {
  const auto steps = [](const std::vector<double>& values) { return array_of({1, 3, 2}, values); };
  const Array a = steps({-2, 1, 0, 0, 3, 7});
  const Array b = steps({4, 1, 2, -1, 0, 0});
  const Array c = counting({1, 3, 2});
  const Array vector = array_of({1, 2}, {3, 4});
  const Row beside{{"Concatenate"}, {a, b}, {array_of({1, 3, 4}, {-2, 1, 4, 1, 0, 0, 2, -1, 3, 7, 0, 0})}};
  const Row after{
      {"Concatenate", {{"axis", 1}}}, {a, b}, {array_of({1, 6, 2}, {-2, 1, 0, 0, 3, 7, 4, 1, 2, -1, 0, 0})}};
  Rows rows{
      {{"Add"}, {a, b, c}, {steps({3, 4, 5, 3, 8, 13})}},
      {{"Average"}, {a, b, c}, {steps({1, 4.0 / 3, 5.0 / 3, 1, 8.0 / 3, 13.0 / 3})}},
      {{"Multiply"}, {a, b, c}, {steps({-8, 2, 0, 0, 0, 0})}},
      // An input of lower rank gets its further axes after the batch's.
      Row{{"Add"}, {counting({2, 2, 1}), array_of({2, 1}, {10, 20})}, {array_of({2, 2, 1}, {11, 12, 23, 24})}}.open(
          {1}, {1}),
      {{"Multiply"}, {a, counting({1, 3, 1})}, {steps({-2, 1, 0, 0, 9, 21})}},
      {{"Divide"}, {b, c}, {steps({4, 0.5, 2.0 / 3, -0.25, 0, 0})}},
      {{"TrueDivide"}, {b, c}, {steps({4, 0.5, 2.0 / 3, -0.25, 0, 0})}},
      {{"NotEqual"}, {a, b}, {steps({1, 0, 1, 1, 1, 1})}},
      beside.open({1}, {}),
      beside.keeping({0}, true),
      after.open({1}, {1}),
      after.keeping({0, 2, 3, 4}, true),
      after.keeping({0, 2, 3, 4, 5}),
      {{"Dot", {{"axes", 1}}}, {vector, counting({1, 2})}, {array_of({1, 1}, {11})}},
      {{"Dot", {{"axes", -1}, {"normalize", true}}}, {vector, array_of({1, 2}, {0, 2})}, {array_of({1, 1}, {0.8})}},
      Row{{"Dot", {{"axes", 1}}}, {a, b}, {array_of({1, 2, 2}, {-8, -2, 4, 1})}}.open({1}, {}),
      Row{{"Dot", {{"axes", 2}}}, {a, b}, {array_of({1, 3, 3}, {-7, -5, 0, 0, 0, 0, 19, -1, 0})}}.open({1}, {1}),
      {{"Dot", {{"axes", {2, 1}}}}, {a, vector}, {array_of({1, 3}, {-2, 0, 37})}},
      {{"Dot", {{"axes", {1, 2}}}}, {vector, a}, {array_of({1, 3}, {-2, 0, 37})}}};
  // A step counts if it does in every input that has a mask.
  for (const Row& row : Rows{{{"Add"}, {a, b}, {steps({2, 2, 2, -1, 3, 7})}},
                             {{"Subtract"}, {a, b}, {steps({-6, 0, -2, 1, 3, 7})}},
                             {{"Multiply"}, {a, b}, {steps({-8, 1, 0, 0, 0, 0})}},
                             {{"Average"}, {a, b}, {steps({1, 1, 1, -0.5, 1.5, 3.5})}},
                             {{"Maximum"}, {a, b}, {steps({4, 1, 2, 0, 3, 7})}},
                             {{"Minimum"}, {a, b}, {steps({-2, 1, 0, -1, 0, 0})}}}) {
    rows.insert(rows.end(), {row, row.keeping({0}, true), row.keeping({0, 2})});
  }
  return rows;
}

TEST_CASE("merging layers give their known values", "[model][layer-kinds]") { check_rows(merging_rows()); }

}  // namespace fragflow::test::layer_kinds
