// What a compiled module and the fake driver know of each other. Every compile of a kernel reads
// this file, so it includes nothing.
#pragma once

namespace kt_double {

struct Index {
  unsigned x, y, z;
};

enum class MatrixInput { f16, bf16, tf32 };

// The instructions that the driver carries out. Threads meet only at the same `line` of the text.
struct Instructions {
  void (*trap)();
  long long (*nanoseconds)();
  float (*from_f16)(unsigned short half);
  unsigned short (*to_f16)(float value);
  void (*barrier)(int line);
  unsigned long long (*shuffle)(unsigned mask, unsigned long long value, int from_lane, int line);
  void (*copy_async)(void* to, const void* from, int bytes, bool valid);
  void (*commit_copies)();
  void (*await_copies)(int pending);
  void (*load_matrices)(int* registers, const void* row, int count, bool transposed, int line);
  void (*multiply_matrices)(MatrixInput input, float* c, const void* a, const void* b, int line);
  void (*multiply_bytes)(bool a_is_signed, bool b_is_signed, int* c, const int* a, const int* b,
                         int line);
};

// Exported as kt_double_module. The driver sets all but `capability` as threads run.
struct Module {
  int capability;
  const Instructions* instructions;
  Index thread, block, block_size, grid_size;
  int lane;
};

// Exported as kt_double_kernel_NAME.
struct Kernel {
  void (*call)(const void* const* arguments);
  const unsigned* parameter_bytes;  // Ends with 0.
  int max_threads;
};

}  // namespace kt_double
