// The twin of launch.cu for a CPU.
#include "tuned.h"

#include "product.c"

int launch(const float *a, const float *b, float *y, int m, int n, int k, void *stream) {
  product(a, b, y, m, n, k);
  return 0;
}
