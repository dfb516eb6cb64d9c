// A matrix product, as a user would write it. Each thread makes ROWS x COLUMNS results, and a
// block takes DEPTH terms at a time through shared memory.
__global__ void product(const float *a, const float *b, float *y, int m, int n, int k) {
  constexpr int kHeight = BLOCK_Y * ROWS, kWidth = BLOCK_X * COLUMNS, kThreads = BLOCK_X * BLOCK_Y;
  // The test double of the driver knows shared memory only by this name.
  extern __shared__ __align__(16) unsigned char kt_shared[];
  // The padding spreads a column over the banks.
  const auto a_tile = reinterpret_cast<float(*)[kHeight + 1]>(kt_shared);
  const auto b_tile = reinterpret_cast<float(*)[kWidth]>(a_tile + DEPTH);
  const int top = blockIdx.y * kHeight, left = blockIdx.x * kWidth;
  const int thread = threadIdx.y * BLOCK_X + threadIdx.x;
  float sums[ROWS][COLUMNS] = {};

  for (int first = 0; first < k; first += DEPTH) {
    for (int at = thread; at < kHeight * DEPTH; at += kThreads) {
      const int i = top + at / DEPTH, d = first + at % DEPTH;
      a_tile[at % DEPTH][at / DEPTH] = i < m && d < k ? a[i * k + d] : 0;
    }
    for (int at = thread; at < DEPTH * kWidth; at += kThreads) {
      const int d = first + at / kWidth, j = left + at % kWidth;
      b_tile[at / kWidth][at % kWidth] = d < k && j < n ? b[d * n + j] : 0;
    }
    __syncthreads();
#pragma unroll
    for (int d = 0; d < DEPTH; ++d) {
      for (int r = 0; r < ROWS; ++r) {
        for (int c = 0; c < COLUMNS; ++c) {
          sums[r][c] += a_tile[d][r * BLOCK_Y + threadIdx.y] * b_tile[d][c * BLOCK_X + threadIdx.x];
        }
      }
    }
    __syncthreads();
  }

  for (int r = 0; r < ROWS; ++r) {
    for (int c = 0; c < COLUMNS; ++c) {
      const int i = top + r * BLOCK_Y + threadIdx.y, j = left + c * BLOCK_X + threadIdx.x;
      if (i < m && j < n) y[i * n + j] = sums[r][c];
    }
  }
}
