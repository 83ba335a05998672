// What only a real window shows: GLFW's GLX context beside a backend's own, and a backend that outlives GLFW.

#define GLFW_INCLUDE_NONE
#include <GLFW/glfw3.h>

#include <cstdio>

#include "fragflow/backend.h"
#include "fragflow/error.h"

int main() {
  glfwInit();
  GLFWwindow* window = glfwCreateWindow(64, 64, "test", nullptr, nullptr);
  if (window == nullptr) return 2;
  glfwMakeContextCurrent(window);

  const fragflow::Backend adopted{{.adopt_context = glfwGetProcAddress}};
  const fragflow::Tensor in_window = adopted.scalar(1.0F);
  const fragflow::Backend own;
  // Reading `in_window` needs the window's context to be current again.
  if (own.scalar(2.0F).item() != 2 || in_window.item() != 1) return 1;

  glfwTerminate();
  try {
    in_window.item();
  } catch (const fragflow::Error& error) {
    std::printf("After the window has gone: %s\n", error.what());
    return own.scalar(3.0F).item() == 3 ? 0 : 1;
  }
  return 1;
}
