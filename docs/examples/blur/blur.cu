// A 3x3 mean. Each thread makes ROWS pixels of one column.
__global__ void blur(float *out, const float *in, int width, int height) {
  const int x = blockIdx.x * BLOCK_X + threadIdx.x;
  const int first = (blockIdx.y * BLOCK_Y + threadIdx.y) * ROWS;
  if (x >= width) return;
#pragma unroll
  for (int y = first; y < first + ROWS; ++y) {
    if (y >= height) break;
    float sum = 0;
    for (int dy = 0; dy < 3; ++dy) {
      for (int dx = 0; dx < 3; ++dx) sum += in[(y + dy) * (width + 2) + x + dx];
    }
    out[y * width + x] = sum / 9;
  }
}
