// Fits a line and runs a model through the public API, as an application would.
//   consumer CLASSIFIER.tflite

#include <fragflow/fragflow.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>

// What an application with a glad of its own defines. fragflow must neither clash with these nor call them.
extern "C" {
int gladLoadGLContext() { std::abort(); }
int gladLoadGLContextUserPtr() { std::abort(); }
int gladLoadGLES2Context() { std::abort(); }
int gladLoadGLES2ContextUserPtr() { std::abort(); }
}

using namespace fragflow;

bool errors_cross_the_library_boundary(const Backend& gpu) {
  try {
    matmul(gpu.ones({2, 3}), gpu.ones({2, 3}));
  } catch (const Error& error) {
    return error.code() == ErrorCode::invalid_argument;
  }
  return false;
}

/// The model gives the mean of each channel, in reverse order.
bool runs_a_model(const Backend& gpu, const char* file) {
  const Tensor scores = Model::load(gpu, file)(broadcast_to(gpu.tensor({3}, {1.0F, 2.0F, 3.0F}), {1, 2, 2, 3}));
  std::printf("the model gave %s\n", to_string(scores).c_str());
  return static_cast<bool>(all_close(scores, gpu.tensor({1, 3}, {3.0F, 2.0F, 1.0F})));
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const Backend gpu;
  const Tensor x = gpu.linspace(-1, 1, 32);
  const Tensor y = 3.0F * x - 2.0F;
  const Variable slope{gpu.scalar(0.0F)};
  const Variable offset{gpu.scalar(0.0F)};
  const SGD sgd{{.learning_rate = 0.5}};
  for (int step = 0; step < 60; ++step) {
    sgd.minimize([&] { return mean(square(slope.value() * x + offset.value() - y)); }, {slope, offset});
  }
  const float a = slope.value().item();
  const float b = offset.value().item();
  std::printf("learnt y = %.4f x %+.4f\n", a, b);
  const bool has_learnt = std::abs(a - 3) < 1e-3 && std::abs(b + 2) < 1e-3;
  return has_learnt && runs_a_model(gpu, argv[1]) && errors_cross_the_library_boundary(gpu) ? 0 : 1;
}
