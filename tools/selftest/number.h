#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <vector>

// Differentiation on the host, one number at a time. It shares nothing with the library's gradients, which it checks.

namespace fragflow::twin {

/// How one number depends on two earlier ones. Step 0 stands for every constant.
struct Step {
  std::array<std::size_t, 2> sources{};
  std::array<double, 2> slopes{};
};

/// A double that records how it was computed.
struct Number {
  Number(double constant = 0) : value{constant} {}
  Number(double value, std::vector<Step>& tape, const Step& made) : value{value}, tape{&tape}, step{tape.size()} {
    tape.push_back(made);
  }

  double value;
  std::vector<Step>* tape = nullptr;
  std::size_t step = 0;
};

/// The result of a function of `a` and `b`, given its partial derivatives.
inline Number derived(double value, const Number& a, double by_a, const Number& b = {}, double by_b = 0) {
  std::vector<Step>* tape = a.tape != nullptr ? a.tape : b.tape;
  return tape == nullptr ? Number{value} : Number{value, *tape, {{a.step, b.step}, {by_a, by_b}}};
}

inline Number operator+(const Number& a, const Number& b) { return derived(a.value + b.value, a, 1, b, 1); }
inline Number operator-(const Number& a, const Number& b) { return derived(a.value - b.value, a, 1, b, -1); }
inline Number operator*(const Number& a, const Number& b) { return derived(a.value * b.value, a, b.value, b, a.value); }
inline Number operator/(const Number& a, const Number& b) {
  return derived(a.value / b.value, a, 1 / b.value, b, -a.value / (b.value * b.value));
}
inline Number& operator+=(Number& a, const Number& b) { return a = a + b; }
inline bool operator<(const Number& a, const Number& b) { return a.value < b.value; }

inline Number exp_of(const Number& x) { return derived(std::exp(x.value), x, std::exp(x.value)); }
inline Number power_of(const Number& x, double power) {
  return derived(std::pow(x.value, power), x, power * std::pow(x.value, power - 1));
}

/// The derivative of `result` by the number that each step of the tape made.
inline std::vector<double> derivatives(const std::vector<Step>& tape, const Number& result) {
  std::vector<double> by_step(tape.size());
  by_step[result.step] = 1;
  for (std::size_t step = result.step; step > 0; --step) {
    for (const int side : {0, 1}) by_step[tape[step].sources[side]] += by_step[step] * tape[step].slopes[side];
  }
  return by_step;
}

}  // namespace fragflow::twin
