// What kernels compute, and which of their mistakes show.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/fake_cuda/rig.h"

namespace kerntune::testing {
namespace {

const std::string kMachineKernels = R"(
#define T threadIdx.x
#define WORDS ((int *)kt_shared)
struct __align__(16) Four { float e[4]; };

// Passes values round a ring, twice. `dropped` is the barrier to leave out.
KERNEL rotate(int *data, int dropped) {
  int value = data[blockIdx.x * blockDim.x + T];
  for (int round = 0; round < 2; ++round) {
    WORDS[T] = value;
    if (dropped != 1) __syncthreads();
    value = WORDS[(T + 1) % blockDim.x];
    if (dropped != 2) __syncthreads();
  }
  data[blockIdx.x * blockDim.x + T] = value;
}

KERNEL one_race(int *out) {
  if (T == 40) WORDS[0] = 5;
  if (T == 3) out[blockIdx.x] = WORDS[0];
}

KERNEL warp_sum(double *data) {
  double sum = data[T];
  for (int d = 16; d > 0; d /= 2) sum += __shfl_xor_sync(0xffffffff, sum, d);
  data[T] = sum;
}

// Copies two words and a masked one in two groups, and one more that is never committed.
template <int pending> __device__ void copy(int *data) {
  for (int i = 0; i < 4; ++i) WORDS[i] = 9;
  kt_copy_async<4>(WORDS, data, true);
  kt_commit_copies();
  kt_copy_async<4>(WORDS + 1, data + 1, true);
  kt_copy_async<4>(WORDS + 2, nullptr, false);
  kt_commit_copies();
  kt_copy_async<4>(WORDS + 3, data + 3, true);
  kt_await_copies<pending>();
  for (int i = 0; i < 4; ++i) data[i] = WORDS[i];
}
KERNEL copies(int *data, int pending) {
  pending == 0 ? copy<0>(data) : pending == 1 ? copy<1>(data) : copy<2>(data);
}

KERNEL mistake(float *data, int which) {
  int r[4];
  switch (which) {
    case 0: data[0] = data[64]; break;
    case 1: data[-1] = 0; break;
    case 2: data[0] = WORDS[64]; break;
    case 3: WORDS[-1] = 0; break;
    case 4: kt_copy_async<16>(data, data + 4, true); break;
    case 5: kt_load_matrices<2, false>(r, data); break;
    case 6: *(Four *)data = *(const Four *)(data + 6); break;
    case 7: *(Four *)(kt_shared + 8) = Four{}; break;
    case 8: kt_copy_async<16>(kt_shared, data + 2, true); break;
    case 9: kt_load_matrices<4, false>(r, kt_shared + (T == 31 ? 8 : 0)); break;
    case 10: if (T != 7) __syncthreads(); break;
    case 11: if (T != 7) __shfl_xor_sync(0xffffffff, 1, 1); break;
    case 12: if (T < 32) __syncthreads();
             else __syncthreads(); break;
    case 13: kt_mma_f16(data, r, r); break;  // In a partial warp.
  }
}

KERNEL halves(float *data, int *bits) {
  bits[T] = kt_to_f16(data[T]);
  data[T] = kt_from_f16(bits[T]);
}

__device__ void store(float *out, const float *c) {
  for (int i = 0; i < 4; ++i) out[T / 4 * 8 + T % 4 * 2 + i % 2 + i / 2 * 64] = c[i];
}

// A is 16x16 and B is 16x8, both by rows. The quarters of A load down and then across.
KERNEL product16(const float *A, const float *B, float *C, int brain) {
  unsigned short *tile = (unsigned short *)kt_shared;
  for (int i = T; i < 384; i += 32) {
    const float value = i < 256 ? A[i] : B[i - 256];
    tile[i] = brain ? __float_as_uint(value) >> 16 : kt_to_f16(value);
  }
  __syncthreads();
  int a[4], b[2];
  float c[4] = {1, 1, 1, 1};
  kt_load_matrices<4, false>(a, tile + T % 16 * 16 + T / 16 * 8);
  kt_load_matrices<2, true>(b, tile + 256 + T % 16 * 8);
  if (brain) kt_mma_bf16(c, a, b); else kt_mma_f16(c, a, b);
  store(C, c);
}

// The offsets follow CUTLASS's description of the fragments, not the manual's.
KERNEL product32(const float *A, const float *B, float *C) {
  float c[4] = {1, 1, 1, 1};
  for (int k = 0; k < 16; k += 8) {
    float a[4], b[2];
    for (int v = 0; v < 4; ++v) {
      const int at = T % 4 * 16 + T / 4 + v % 2 * 8 + v / 2 * 64;
      a[v] = A[at % 16 * 16 + at / 16 + k];
    }
    for (int v = 0; v < 2; ++v) {
      const int at = T % 4 * 8 + T / 4 + v * 32;
      b[v] = B[(at / 8 + k) * 8 + at % 8];
    }
    kt_mma_tf32(c, a, b);
  }
  store(C, c);
}
)";

template <class T>
std::vector<T> count_to(size_t count) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST_CASE("a missing barrier gives wrong results, before a read or before a write") {
  const Rig rig(kMachineKernels);
  const unsigned threads = GENERATE(8, 48, 1024);
  const int dropped = GENERATE(0, 1, 2);
  std::vector<int> expected = count_to<int>(threads);
  const CUdeviceptr data = upload(expected);
  std::rotate(expected.begin(), expected.begin() + 2, expected.end());
  REQUIRE(rig.run("rotate", {1, threads, 4 * threads}, data, dropped) == CUDA_SUCCESS);
  CHECK((download<int>(data, threads) == expected) == (dropped == 0));
}

TEST_CASE("a race of just two threads goes both ways in two blocks, which start poisoned") {
  const Rig rig(kMachineKernels);
  const CUdeviceptr out = upload(std::vector<int>(2));
  REQUIRE(rig.run("one_race", {2, 64, 4}, out) == CUDA_SUCCESS);
  CHECK(std::ranges::is_permutation(download<int>(out, 2), std::vector{5, -1}));
}

TEST_CASE("shuffles stay within a warp") {
  const Rig rig(kMachineKernels);
  const CUdeviceptr data = upload(count_to<double>(64));
  REQUIRE(rig.run("warp_sum", {1, 64}, data) == CUDA_SUCCESS);
  std::vector<double> expected(32, 496);
  expected.resize(64, 496 + 32 * 32);
  CHECK(download<double>(data, 64) == expected);
}

TEST_CASE("an asynchronous copy leaves poison until a wait covers it") {
  const Rig rig(kMachineKernels);
  const auto after_wait = [&](int pending) {
    const CUdeviceptr data = upload<int>({1, 2, 3, 4});
    REQUIRE(rig.run("copies", {1, 1, 16}, data, pending) == CUDA_SUCCESS);
    return download<int>(data, 4);
  };
  CHECK(after_wait(0) == std::vector{1, 2, 0, -1});
  CHECK(after_wait(1) == std::vector{1, -1, -1, -1});
  CHECK(after_wait(2) == std::vector{-1, -1, -1, -1});
}

TEST_CASE("bad accesses and divergence are faults") {
  const Rig rig(kMachineKernels);
  const int which = GENERATE(range(0, 14));
  CAPTURE(which);
  const CUresult expected = which < 6    ? CUDA_ERROR_ILLEGAL_ADDRESS
                            : which < 10 ? CUDA_ERROR_MISALIGNED_ADDRESS
                                         : CUDA_ERROR_ILLEGAL_INSTRUCTION;
  const unsigned threads = which == 13 ? 48 : 64;
  CHECK(rig.run("mistake", {1, threads, 256}, upload(std::vector<float>(64)), which) == expected);
}

TEST_CASE("halves round to nearest even, with subnormals and overflow") {
  const Rig rig(kMachineKernels);
  const CUdeviceptr data = upload<float>({0, -2, 2049, 2051, 65519, 65520, 0x3p-25F, 0x1p-25F});
  const CUdeviceptr bits = upload(std::vector<int>(8));
  REQUIRE(rig.run("halves", {1, 8}, data, bits) == CUDA_SUCCESS);
  CHECK(download<int>(bits, 8) == std::vector{0, 0xc000, 0x6800, 0x6802, 0x7bff, 0x7c00, 2, 0});
  CHECK(download<float>(data, 8) ==
        std::vector<float>{0, -2, 2048, 2052, 65504, INFINITY, 0x1p-23F, 0});
}

TEST_CASE("matrix instructions give a plain product") {
  const Rig rig(kMachineKernels);
  std::vector<float> a(256);
  std::vector<float> b(128);
  for (int i = 0; i < 256; ++i) a[i] = i * 37 % 101 - 50;
  for (int i = 0; i < 128; ++i) b[i] = i * 29 % 97 - 48;
  const std::string input = GENERATE("f16", "bf16", "tf32");
  std::vector<float> expected(128, 1);
  for (int i = 0; i < 128; ++i) {
    for (int k = 0; k < 16; ++k) expected[i] += a[i / 8 * 16 + k] * b[k * 8 + i % 8];
  }
  const CUdeviceptr c = upload(std::vector<float>(128));
  REQUIRE(rig.run(input == "tf32" ? "product32" : "product16", {1, 32, 768}, upload(a), upload(b),
                  c, int{input == "bf16"}) == CUDA_SUCCESS);
  CHECK(download<float>(c, 128) == expected);
}

TEST_CASE("TF32 rounds ties away from zero") {
  const Rig rig(kMachineKernels);
  std::vector<float> a(256);
  a[0] = -2049;
  const CUdeviceptr c = upload(std::vector<float>(128));
  REQUIRE(rig.run("product32", {}, upload(a), upload(std::vector<float>(128, 1)), c) ==
          CUDA_SUCCESS);
  CHECK(download<float>(c, 1)[0] == -2050 + 1);
}

}  // namespace
}  // namespace kerntune::testing
