// Launches the winner, as a user's program would. `kerntune emit` writes the header.
#include "tuned.h"

#include "product.cu"

extern "C" int launch(const float *a, const float *b, float *y, int m, int n, int k, void *stream) {
  const dim3 blocks(PRODUCT_BLOCKS_X, PRODUCT_BLOCKS_Y);
  const dim3 threads(PRODUCT_THREADS_X, PRODUCT_THREADS_Y);
  product<<<blocks, threads, PRODUCT_SHARED_BYTES, cudaStream_t(stream)>>>(a, b, y, m, n, k);
  return cudaGetLastError();
}
