// A DLL that holds the library, and keeps a backend until the process ends.

#include "fragflow/fragflow.h"

extern "C" __declspec(dllexport) float doubled(float value) {
  static const fragflow::Backend backend{{.disk_cache = false}};
  static fragflow::Tensor result;
  result = backend.scalar(value) * 2;
  return result.item();
}
