// The twin of product.cu for a CPU. It makes ROWS x COLUMNS results at a time.
void product(const float *a, const float *b, float *y, int m, int n, int k) {
  for (int top = 0; top < m; top += ROWS) {
    for (int left = 0; left < n; left += COLUMNS) {
      const int rows = m - top < ROWS ? m - top : ROWS;
      const int columns = n - left < COLUMNS ? n - left : COLUMNS;
      float sums[ROWS][COLUMNS] = {0};
      for (int d = 0; d < k; ++d) {
        for (int r = 0; r < rows; ++r) {
          for (int c = 0; c < columns; ++c) sums[r][c] += a[(top + r) * k + d] * b[d * n + left + c];
        }
      }
      for (int r = 0; r < rows; ++r) {
        for (int c = 0; c < columns; ++c) y[(top + r) * n + left + c] = sums[r][c];
      }
    }
  }
}
