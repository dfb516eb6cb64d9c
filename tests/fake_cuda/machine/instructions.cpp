// The instructions that need other threads, or that the host lacks, after the PTX manual.
#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstring>

#include "tests/fake_cuda/machine/processor.h"

namespace fake_cuda {
namespace {

using kt_double::MatrixInput;
using Operands = Processor::Operands;

void require(bool condition, CUresult fault, const char* reason) {
  if (!condition) Processor::current().fail(fault, reason);
}

bool is_aligned(const void* address, size_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

long long nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// cvt

float from_f16(unsigned short half) {
  const uint32_t bits = (half & 0x7fffU) << 13;
  // Scaling moves the exponent's bias from 15 to 127, and is right for subnormals too.
  const float magnitude = (half & 0x7c00) == 0x7c00 ? std::bit_cast<float>(bits | 0x7f800000)
                                                    : std::bit_cast<float>(bits) * 0x1p112F;
  return (half & 0x8000) != 0 ? -magnitude : magnitude;
}

unsigned short to_f16(float value) {
  if (std::isnan(value)) return 0x7fff;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::fabs(value);
  if (magnitude >= 65520) return sign | 0x7c00;
  const int exponent = std::max(std::ilogb(magnitude), -14);
  // The significand's leading bit, and a carry out of it, each add one to the exponent's field.
  return sign | (((exponent + 14) << 10) + std::lrint(std::ldexp(magnitude, 10 - exponent)));
}

// To nearest, with ties away from zero.
float round_to_tf32(float value) {
  if (std::isnan(value)) return value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1fffU);
}

// shfl.sync

struct Shuffle {
  unsigned long long value;
  int from_lane;
  unsigned long long result = ~0ULL;  // Poison stays if that lane takes no part.
};

void execute_shuffle(const Operands& lanes) {
  for (void* operands : lanes) {
    auto* lane = static_cast<Shuffle*>(operands);
    if (lane == nullptr) continue;
    if (const auto* from = static_cast<Shuffle*>(lanes[lane->from_lane]))
      lane->result = from->value;
  }
}

unsigned long long shuffle(unsigned mask, unsigned long long value, int from_lane, int line) {
  Shuffle operands{value, from_lane};
  Processor::current().converge(mask, line, execute_shuffle, &operands);
  return operands.result;
}

// cp.async

void copy_async(void* to, const void* from, int bytes, bool valid) {
  Processor& processor = Processor::current();
  // The manual makes no exception for a source that is not read.
  require(is_aligned(to, bytes) && is_aligned(from, bytes), CUDA_ERROR_MISALIGNED_ADDRESS,
          "a misaligned cp.async");
  require(processor.shared().holds(to, bytes) && !processor.shared().holds(from, bytes),
          CUDA_ERROR_ILLEGAL_ADDRESS, "a cp.async that is not from global to shared memory");
  PendingCopy copy{to, {}, bytes, processor.thread().committed_groups};
  if (valid) std::memcpy(copy.data.data(), from, bytes);
  std::memset(to, GuardedMemory::kPoison, bytes);
  processor.thread().copies.push_back(copy);
}

void commit_copies() { ++Processor::current().thread().committed_groups; }

void await_copies(int pending) {
  Processor::Thread& thread = Processor::current().thread();
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->group < thread.committed_groups - pending; ++copy) {
    std::memcpy(copy->to, copy->data.data(), copy->bytes);
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

// In the matrix instructions, a lane is number `member` of the four in `group`.

template <class T>
std::array<T*, kWarpSize> whole_warp(const Operands& operands) {
  std::array<T*, kWarpSize> lanes{};
  for (int lane = 0; lane < kWarpSize; ++lane) {
    require(operands[lane] != nullptr, CUDA_ERROR_ILLEGAL_INSTRUCTION,
            "a matrix instruction in a partial warp");
    lanes[lane] = static_cast<T*>(operands[lane]);
  }
  return lanes;
}

// ldmatrix

struct MatrixLoad {
  int* registers;
  const uint16_t* row;
  int count;
  bool transposed;
};

// Lanes 8i to 8i+7 point at the rows of matrix i, which goes to each lane's register i.
void execute_load(const Operands& operands) {
  const auto lanes = whole_warp<MatrixLoad>(operands);
  for (int lane = 0; lane < 8 * lanes[0]->count; ++lane) {
    require(is_aligned(lanes[lane]->row, 16), CUDA_ERROR_MISALIGNED_ADDRESS,
            "a misaligned ldmatrix");
    require(Processor::current().shared().holds(lanes[lane]->row, 16), CUDA_ERROR_ILLEGAL_ADDRESS,
            "an ldmatrix outside shared memory");
  }
  for (int matrix = 0; matrix < lanes[0]->count; ++matrix) {
    const auto element = [&](int row, int column) -> uint32_t {
      if (lanes[0]->transposed) std::swap(row, column);
      return lanes[8 * matrix + row]->row[column];
    };
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const int group = lane / 4;
      const int member = lane % 4;
      lanes[lane]->registers[matrix] =
          static_cast<int>(element(group, 2 * member) | element(group, 2 * member + 1) << 16);
    }
  }
}

void load_matrices(int* registers, const void* row, int count, bool transposed, int line) {
  MatrixLoad operands{registers, static_cast<const uint16_t*>(row), count, transposed};
  Processor::current().converge(~0U, line, execute_load, &operands);
}

// mma.sync.aligned.m16n8k16 and m16n8k8, .row.col, into f32

struct MatrixProduct {
  MatrixInput input;
  float* c;
  const void* a;
  const void* b;
};

float fragment_element(MatrixInput input, const void* fragment, int i) {
  if (input == MatrixInput::tf32) return round_to_tf32(static_cast<const float*>(fragment)[i]);
  const uint32_t bits = static_cast<const uint32_t*>(fragment)[i / 2] >> i % 2 * 16 & 0xffff;
  return input == MatrixInput::f16 ? from_f16(bits) : std::bit_cast<float>(bits << 16);
}

void execute_product(const Operands& operands) {
  const auto lanes = whole_warp<MatrixProduct>(operands);
  const MatrixInput input = lanes[0]->input;
  float a[16][16] = {};  // By row and k. TF32 fills half.
  float b[8][16] = {};   // By column and k.
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int group = lane / 4;
    const int member = lane % 4;
    const auto of_a = [&](int i) { return fragment_element(input, lanes[lane]->a, i); };
    const auto of_b = [&](int i) { return fragment_element(input, lanes[lane]->b, i); };
    if (input == MatrixInput::tf32) {
      for (int i = 0; i < 4; ++i) a[group + i % 2 * 8][member + i / 2 * 4] = of_a(i);
      for (int i = 0; i < 2; ++i) b[group][member + i * 4] = of_b(i);
    } else {
      for (int i = 0; i < 8; ++i)
        a[group + i / 2 % 2 * 8][2 * member + i % 2 + i / 4 * 8] = of_a(i);
      for (int i = 0; i < 4; ++i) b[group][2 * member + i % 2 + i / 2 * 8] = of_b(i);
    }
  }
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const int row = lane / 4 + i / 2 * 8;
      const int column = lane % 4 * 2 + i % 2;
      for (int k = 0; k < 16; ++k) lanes[lane]->c[i] += a[row][k] * b[column][k];
    }
  }
}

void multiply_matrices(MatrixInput input, float* c, const void* a, const void* b, int line) {
  MatrixProduct operands{input, c, a, b};
  Processor::current().converge(~0U, line, execute_product, &operands);
}

// mma.sync.aligned.m16n8k32.row.col of bytes, into s32 that wraps. The layouts are written as in
// CUTLASS: strides of a lane's two digits and an element's, into a matrix that is held by columns.

struct ByteProduct {
  bool a_is_signed;
  bool b_is_signed;
  int* c;
  const int* a;
  const int* b;
};

int byte_of(const int* fragment, int i, bool is_signed) {
  const auto bits = static_cast<uint8_t>(static_cast<uint32_t>(fragment[i / 4]) >> i % 4 * 8);
  return is_signed && bits >= 128 ? bits - 256 : bits;
}

void execute_byte_product(const Operands& operands) {
  const auto lanes = whole_warp<ByteProduct>(operands);
  int a[16 * 32] = {};
  int b[8 * 32] = {};
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const ByteProduct& own = *lanes[lane];
    for (int i = 0; i < 16; ++i) {
      a[lane % 4 * 64 + lane / 4 + i % 4 * 16 + i / 4 % 2 * 8 + i / 8 * 256] =
          byte_of(own.a, i, own.a_is_signed);
    }
    for (int i = 0; i < 8; ++i)
      b[lane % 4 * 32 + lane / 4 + i % 4 * 8 + i / 4 * 128] = byte_of(own.b, i, own.b_is_signed);
  }
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const int at = lane % 4 * 32 + lane / 4 + i % 2 * 16 + i / 2 * 8;
      auto sum = static_cast<uint32_t>(lanes[lane]->c[i]);
      for (int k = 0; k < 32; ++k) sum += a[at % 16 + 16 * k] * b[at / 16 + 8 * k];
      lanes[lane]->c[i] = static_cast<int>(sum);
    }
  }
}

void multiply_bytes(bool a_is_signed, bool b_is_signed, int* c, const int* a, const int* b,
                    int line) {
  ByteProduct operands{a_is_signed, b_is_signed, c, a, b};
  Processor::current().converge(~0U, line, execute_byte_product, &operands);
}

}  // namespace

const kt_double::Instructions kInstructions{
    .trap = [] { Processor::current().fail(CUDA_ERROR_LAUNCH_FAILED, "__trap()"); },
    .nanoseconds = nanoseconds,
    .from_f16 = from_f16,
    .to_f16 = to_f16,
    .barrier = [](int line) { Processor::current().barrier(line); },
    .shuffle = shuffle,
    .copy_async = copy_async,
    .commit_copies = commit_copies,
    .await_copies = await_copies,
    .load_matrices = load_matrices,
    .multiply_matrices = multiply_matrices,
    .multiply_bytes = multiply_bytes};

}  // namespace fake_cuda
