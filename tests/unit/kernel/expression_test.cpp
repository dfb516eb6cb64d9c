// What expressions mean: precedence, types, folding, sharing and index ranges.
#include <algorithm>

#include "tests/catch.h"
#include "tests/unit/kernel/snippets.h"
#include "tuner/kernel/key.h"
#include "tuner/kernel/work.h"

namespace kerntune {
namespace {

struct Row {
  const char* input;
  const char* expected;
};

std::string key_of(const std::string& value) { return kernel_key(kernel_of(storing(value))); }

int64_t count_of(Op op, const std::string& value) {
  return std::ranges::count(kernel_of(storing(value)).nodes, op, &Node::op);
}

TEST_CASE("operators bind as in Python") {
  for (const auto& [input, bracketed] : {
           Row{"i + i * i", "i + (i * i)"},
           Row{"i - i - 1", "(i - i) - 1"},
           Row{"-i // 2 % 3", "((-i) // 2) % 3"},
           Row{"not i < 2 and B[i] or i > 5", "((not (i < 2)) and B[i]) or (i > 5)"},
           Row{"B[i] or B[0] and B[1]", "B[i] or (B[0] and B[1])"},
           Row{"0 < i <= 4 != L[i]", "((0 < i) and (i <= 4)) and (4 != L[i])"},
           Row{"+i - -i", "i - (-i)"},
       }) {
    INFO(input);
    CHECK(key_of(input) == key_of(bracketed));
  }
  CHECK(understood("(0 < i) < 4") == "i32(0 < i) < 4");
  CHECK(understood("i - (i - 1)") == "i - (i - 1)");
}

TEST_CASE("operands promote, and literals adapt") {
  for (const auto& [input, expected] : {
           Row{"S[i] + L[i]", "i64(S[i]) + L[i]"},
           Row{"H[i] * D[i]", "f64(H[i]) * D[i]"},
           Row{"i * F[i]", "f32(i) * F[i]"},
           Row{"B[i] + B[0]", "i32(B[i]) + i32(B[0])"},
           Row{"B[i] == 1", "i32(B[i]) == 1"},
           Row{"sum(k < N: B[k])", "sum(k < 8: i32(B[k]))"},
           Row{"I[i] + 1", "I[i] + 1"},
           Row{"I[i] + N", "i64(I[i]) + 8"},
           Row{"I[i] * 0.5", "f32(I[i]) * 0.5"},
           Row{"I[i] / 2", "f32(I[i]) / 2.0"},
           Row{"floor(i)", "floor(f32(i))"},
           Row{"F[i] // 2", "F[i] // 2.0"},
           Row{"D[i] * -(1.0 / 3)", "D[i] * -0.3333333333333333"},
           Row{"D[i] * (1 / 3)", "D[i] * 0.3333333432674408"},
           Row{"D[i] * where(B[i], 0.1, 1)", "D[i] * where(B[i], f64(0.1), 1.0)"},
           Row{"I[i] * where(B[i], 0, 1)", "I[i] * where(B[i], i32(0), 1)"},
           Row{"sum(k < 2: 1) + exp(1)", "f32(sum(k < 2: i64(1))) + exp(f32(1.0))"},
           Row{"D[i + 1 else 0.1]", "D[i + 1 else 0.1]"},
           Row{"I[i + 1 else -inf]", "I[i + 1 else -2147483648]"},
           Row{"F[U[i] else I[i]]", "F[i64(U[i]) else f32(I[i])]"},
           Row{"f16(F[i]) + f32(H[i])", "f16(F[i]) + H[i]"},
           Row{"I[i] * 4294967297", "I[i] * 1"},
           Row{"i64(I[i]) < 4294967297", "i64(I[i]) < 4294967297"},
       }) {
    CHECK(understood(input) == expected);
  }
}

TEST_CASE("a stored literal converts once, to the target's type") {
  CHECK(kernel_of(storing("0.1", "f64")).nodes[0].real == 0.1);
  CHECK(kernel_of(storing("0.1", "f32")).nodes[0].real == double{0.1F});
  // These stay floats, because an i32 in between would wrap instead of saturating, or give false.
  CHECK(understood("300.5", "u8") == "f64(300.5)");
  CHECK(understood("0.5", "bool") == "f64(0.5)");
}

TEST_CASE("constants fold as a kernel would compute them") {
  for (const auto& [input, expected] : {
           Row{"N - 1", "7"},
           Row{"-7 // 2 * 10 + -7 % 2", "-39"},
           Row{"maximum(N, 3) + minimum(N, abs(-3))", "11"},
           Row{"9223372036854775807 + 1", "-9223372036854775808"},
           Row{"-9223372036854775808 // -1", "-9223372036854775808"},
           Row{"-9223372036854775808 % -1", "0"},
           Row{"i64(i8(200)) + u8(-1)", "199"},
           Row{"i64(u8(300.5)) + i8(-1.9)", "254"},
           Row{"i64(1e30)", "9223372036854775807"},
           Row{"inf - inf", "f32(inf) - inf"},
       }) {
    CHECK(understood(input, "i64") == expected);
  }
}

TEST_CASE("equal expressions share a node") {
  CHECK(count_of(Op::exp, "exp(F[i]) * exp(F[i])") == 1);
  CHECK(count_of(Op::sum, "sum(j < N: F[j] * i) * sum(k < N: F[k] * i)") == 1);
  CHECK(count_of(Op::sum, "sum(k < 7: F[k]) * sum(k < 8: F[k])") == 2);
  CHECK(count_of(Op::sum, "sum(k < N: F[k]) * sum(k < N: F[i])") == 2);
  CHECK(count_of(Op::sum, "sum(j < 4, k < 4: j - k) * sum(j < 4, k < 4: k - j)") == 2);
  CHECK(count_of(Op::max, "sum(j < 4: max(k < 4: j * k)) * sum(k < 4: max(j < 4: k * j))") == 1);
  CHECK(count_of(Op::literal, "F[i] * 0.0 + F[i] * -0.0") == 2);
  CHECK(key_of("(t := F[i] - 1) * t") == key_of("(F[i] - 1) * (F[i] - 1)"));
}

TEST_CASE("a load without else is accepted exactly when its indices are bounded") {
  for (const char* load :
       {"F[N - 1 - i]", "F[(i - 3) % N]", "F[I[i] % N]", "F[maximum(i - 1, 0)]", "F[abs(i - 4)]",
        "F[minimum(maximum(L[i], 0), 7)]", "F[where(B[i], i, 7)]", "F[B[i]]", "F[U[i] // 32]",
        "Table[U[i]]", "Table[S[i] + 128]", "Table[u8(F[i])]", "F[min(k < N: k)]",
        "F[sum(k < 7: B[k])]", "F[i * 3000000000 // 3000000000]"}) {
    INFO(load);
    CHECK(refusal(storing(load)) == "accepted");
  }
  for (const char* load :
       {"F[i + 1]", "F[-1]", "F[I[i]]", "F[i % -8]", "Table[S[i]]", "Table[U[i] + 1]",
        "Table[U[i + 1 else 256]]", "where(i > 0, F[i - 1], 0)", "F[minimum(abs(I[i]), 7)]",
        "F[minimum(abs(L[i]), 7)]", "F[minimum(U[i] * 16777216, 7)]", "Table[i8(i * 20)]",
        "F[sum(k < 8: B[k])]", "F[minimum(i * 4611686018427387904, 7)]"}) {
    INFO(load);
    CHECK_THAT(refusal(storing(load)), has_text("is out of range"));
  }
  CHECK_THAT(refusal("in I: i32[4] range(0, 3)\nin X: f32[4]\nout Y: f32[4]\nY[i] = X[I[i]]"),
             has_text("is out of range"));
}

TEST_CASE("work counts arithmetic on values, and each argument's bytes") {
  const Work product =
      work_of(kernel_of("in A: f32[3, 5]\nin B: f16[5, 7]\nout C: f32[3, 7]\n"
                        "C[i, j] = sum(k < 5: A[i, (k + 1) % 5] * B[k + j - 1, j else 0])"));
  CHECK(product.operations == 2 * 3 * 5 * 7);
  CHECK(product.bytes == 60 + 70 + 84);

  const Work in_place =
      work_of(kernel_of("inout X: f64[10]\ntmp T: f64[]\nT[] = max(k < 10: X[k])\n"
                        "X[i] = where(i % 2 == 0, X[i] - exp(T[]), 0)"));
  CHECK(in_place.operations == 10 + 1 + 10 + 10);
  CHECK(in_place.bytes == 160);
}

// Databases hold keys. If this test fails, repair the code: never change these values.
TEST_CASE("keys never change") {
  CHECK(kernel_key(kernel_of("in A: f32[512, 512]\nin B: f32[512, 512]\nout C: f32[512, 512]\n"
                             "C[i, j] = sum(k < 512: A[i, k] * B[k, j])")) ==
        "a8c1695b8532948e02193a3a1601f9f0b1cdbd682c84bd547479c69ce7c993bc");
  CHECK(kernel_key(kernel_of("tmp M: f16[]\ninout X: bf16[9]\n"
                             "M[] = max(k < 9: X[k - 1 else -inf])\nX[i] = X[i] / M[] + 0.1")) ==
        "d1aece8c3adb891e226aebf019f6f4ce72222f1474cc23dc0c7408115f35ae3c");
  CHECK(key_of("where(B[i] and not 0 < i <= N - 2, i8(U[i] // 3), S[L[i] % N] * D[i] - 1e-5)") ==
        "8cca48a415fc4eb28b2183b6e5fe2c0437752335717cfe16d9d91796aa29329a");
}

}  // namespace
}  // namespace kerntune
