#include "tests/catch.h"
#include "tests/support/worker_environment.h"
#include "tuner/base/error.h"
#include "tuner/kernel/key.h"
#include "tuner/kernel/syntax/print.h"

namespace kerntune::testing {
namespace {

Kernel giving(const std::string& value) {
  return kernel_of("in A: i32[8]\nin H: f16[8]\nin U: u8[8]\nout Y: f32[8]\nY[i] = " + value);
}
std::string key_of(const std::string& value) { return kernel_key(giving(value)); }

TEST_CASE("bit operators bind as in Python") {
  CHECK(key_of("A[i] | U[i] ^ 5 & A[i] << U[i] + 1 > 2") ==
        key_of("(A[i] | (U[i] ^ (5 & (A[i] << (U[i] + 1))))) > 2"));
  CHECK(key_of("~A[i] * 2") == key_of("(A[i] ^ -1) * 2"));
  CHECK(key_of("A[i >> 1] & 0xF") == key_of("A[i // 2] % 16"));
  CHECK(key_of("(A[i] > 0) & ~(U[i] > 0)") == key_of("A[i] > 0 and not U[i] > 0"));
  CHECK(kernel_of("size N = 1 << 4 | 3\nout Y: f32[N]\nY[i] = 0").tensors[0].elements() == 19);
}

TEST_CASE("a bit cast keeps the size that is written, and prints back") {
  for (const char* value :
       {"bitcast(H[i], i16)", "bitcast(f32(H[i]), u32)", "bitcast(i32(U[i]), f32)",
        "bitcast(u16(A[i]), bf16)", "bitcast(bitcast(H[i else 0.1], bf16), u16)",
        "bitcast(U[i], i8)", "bitcast(0x3c00, f16)", "bitcast(bitcast(i, f64) * 2, i64)"}) {
    const Kernel kernel = giving(value);
    CHECK(parse_kernels(print_kernel(kernel))[0] == kernel);
  }
  CHECK_THROWS_WITH(giving("bitcast(H[i], i32)"), has_text("this is f16 and not of i32's 32 bits"));
  CHECK_THROWS_WITH(giving("bitcast(U[i] + 1, i8)"), has_text("keeps the size"));
  CHECK_THROWS_WITH(giving("bitcast(A[i])"), has_text("as in bitcast(x, u16)"));
  CHECK_THROWS_WITH(giving("H[i] ^ 2"), has_text("for a power, write pow(x, y)"));
  CHECK_THROWS_WITH(giving("~H[i]"), has_text("takes an integer"));
}

TEST_CASE("constant is part of the key, on either side of a range, and is no keyword") {
  const auto with = [](const std::string& words) {
    return kernel_of("in constant: f32[2] " + words +
                     "\nout Y: f32[2]\nY[round] = constant[round]");
  };
  CHECK(with("constant range(0, 1)") == with("range(0, 1) constant"));
  CHECK(kernel_key(with("constant")) != kernel_key(with("")));
  CHECK(parse_kernels(print_kernel(with("constant")))[0] == with("constant"));
  CHECK_THROWS_WITH(with("constant constant"), has_text("expected the end of the line"));
  CHECK_THROWS_WITH(kernel_of("inout X: f32[2] constant\nX[i] = 1"), has_text("only an in tensor"));
}

}  // namespace
}  // namespace kerntune::testing
