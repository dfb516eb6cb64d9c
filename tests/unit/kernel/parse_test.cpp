// Files as a whole: layout, encodings, declarations, errors and limits.
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/catch.h"
#include "tests/unit/kernel/snippets.h"
#include "tuner/kernel/key.h"
#include "tuner/kernel/limits.h"

namespace kerntune {
namespace {

struct Fault {
  std::string input;
  const char* cause;
};

constexpr const char* kCopy = "kernel k {\n  in X: f32[4]\n  out Y: f32[4]\n  Y[i] = X[i]\n}\n";

std::string replaced(const std::string& text, char old, const std::string& with) {
  std::string result;
  for (const char c : text) result += c == old ? with : std::string(1, c);
  return result;
}

std::string utf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

// `pattern` once for each number below `count`, which stands in for its `$`.
std::string numbered(const std::string& pattern, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += replaced(pattern, '$', std::to_string(i));
  return text;
}

TEST_CASE("declarations are resolved and put in canonical order") {
  const std::string text = kernel_around(
      "size N = 4, M = N * 2 + 1\nrepeat N\ntmp Late: f32[]\nout Y: f32[M]\ntmp Early: f32[]\n"
      "in X: u8[N] range(1, N - 1)\nEarly[] = X[0]\nLate[] = Early[]\nY[i] = Late[]");
  const Kernel kernel = parse_kernels(text, "f", {{"N", 6}, {"Absent", 1}})[0];
  CHECK(kernel.sizes == std::vector<Size>{{"N", 6}, {"M", 13}});
  CHECK(kernel.repeat == 6);
  CHECK(kernel.tensors == std::vector<Tensor>{{"Y", TensorRole::out, DType::f32, {13}},
                                              {"X", TensorRole::in, DType::u8, {6}, {{1, 5}}},
                                              {"Early", TensorRole::tmp},
                                              {"Late", TensorRole::tmp}});
  CHECK_THAT(refusal_by([&] { parse_kernels(text, "f", {{"N", 0}}); }), has_text("f:3:8"));
}

TEST_CASE("encoding and layout change nothing") {
  const std::string clean = kCopy;
  const std::u16string wide =
      u"\uFEFF# \U0001F600\r\n" + std::u16string(clean.begin(), clean.end());
  for (const std::string& text : {
           "\xEF\xBB\xBF" + clean,
           replaced(clean, '\n', "\r\n"),
           replaced(clean, '\n', " # comment\r"),
           replaced(clean, ' ', "\t"),
           replaced(clean, '\n', " # größe × 2, and Latin-1: \xE9\n\n"),
           replaced(clean, '[', "[\n"),
           replaced(clean, '=', "= # goes on\n\n"),
           replaced(clean, '{', "\n{"),
           clean.substr(0, clean.size() - 1),
           clean.substr(0, clean.size() - 3) + "}",
           utf16(wide, false),
           utf16(wide, true),
       }) {
    INFO(text);
    CHECK(parse_kernels(text) == parse_kernels(clean));
  }
  CHECK(understood("B[i] and\n not\n F[i] +\n 1 > 2") == "B[i] and not F[i] + 1.0 > 2.0");
}

TEST_CASE("only keywords are reserved") {
  CHECK(refusal("size sum = 4\nin exp: f32[sum]\nin range: f32[] range(0, 1)\nout float: f32[sum]\n"
                "float[f32] = sum(int < sum: exp(exp[int])) * f32(f32) + range[]") == "accepted");
  CHECK_THAT(refusal("in size: f32[]"), has_text("found the keyword 'size'"));
}

TEST_CASE("an error shows its place") {
  CHECK(refusal("\tout Y: f32[4]\n\tY[i] = 1 +\tq # é") ==
        "f.kern:3:13: error: unknown name 'q'; declare it as a size, or as an axis, as in "
        "sum(q < 8: ...)\n"
        "\tY[i] = 1 +\tq # é\n\t          \t^");
  CHECK(file_refusal("\xEF\xBB\xBFkernel k {\r\nsize N = # é") ==
        "f.kern:2:13: error: expected a value, found the end of the file\nsize N = # é\n"
        "            ^");
  const std::string clipped =
      refusal("size N =" + repeated(" 1 +", 500) + "$" + repeated("x", 999));
  CHECK_THAT(clipped, has_text("f.kern:2:2009: error: unexpected '$'\n..."));
  CHECK(clipped.size() < 400);
  CHECK(clipped.rfind('^') - clipped.rfind('\n') == clipped.rfind('$') - clipped.find('\n'));
}

TEST_CASE("a faulty expression is refused at its cause") {
  for (const auto& [value, cause] : std::vector<Fault>{
           {"F[i] \u2212 1", ":13:13: error: unexpected U+2212 (typographic minus sign)"},
           {"F[i]\u00A0+ 1", "U+00A0 (non-breaking space)"},
           {"F[i] \xD7 2", "byte 0xD7 (not UTF-8)"},
           {"F[i] ** 2", "write pow(x, y)"},
           {"1.0f", ":13:8: error: malformed number"},
           {"9223372036854775808", "does not fit i64"},
           {"1e999", "too large or too small for f64"},
           {"(F[i]", ":14:1: error: expected ')' to close the '(' on line 13"},
           {"F[i]\n + 1", ":14:2: error: a line cannot start with an operator"},
           {"F[i] F[i]", "expected the end of the line, found 'F'"},
           {"F[i, i]", ":13:8: error: 'F' has rank 1, but is given 2 indices"},
           {"F[else 0]", "has rank 1, but is given 0 indices"},
           {"F[i / 2]", ":13:10: error: index 1 of 'F' is a float"},
           {"F[i + 1]", ":13:10: error: index 1 of 'F' is out of range: it may be from 1 to 8"},
           {"F", "read it as F[...]"},
           {"Z[i]", "unknown tensor 'Z'"},
           {"relu(F[i])", "unknown function 'relu'; there are where, "},
           {"F[i] // doubled", "a comment starts with #"},
           {"pow(F[i])", "'pow' takes 2 operands, but is given 1"},
           {"f32(1, 2)", "takes 1 operand"},
           {"max(F[i], 0)", "write maximum(a, b)"},
           {"B[i] and I[i]", ":13:17: error: an operand of 'and' must be bool, not i32"},
           {"where(F[i], 1, 2)", "x != 0"},
           {"i % (N - 8)", ":13:12: error: integer '%' by zero"},
           {"I[i] < 3000000000", "widen that with i64()"},
           {"I[i] // 4294967296", "widen that with i64()"},
           {"sum(k < 0: 1)", "at least 1"},
           {"sum(k < i: 1)", "an extent must be a constant"},
           {"sum(k < N / 2: 1)", "an extent must be an integer"},
           {"sum(i < 2: 1)", ":13:12: error: 'i' already names an axis"},
           {"sum(N < 2: 1)", "'N' already names a size"},
           {"sum(F < 2: 1)", "'F' already names a tensor"},
           {"sum(k < 2: 1) + k", "unknown name 'k'"},
           {"sum(k < 2: (t := k)) + t", "axis 'k' is read where no statement or reduction binds"},
           {"1 + Y[i]", ":13:12: error: 'Y' is read by its own statement"},
       }) {
    CHECK_THAT(refusal(storing(value)), has_text(cause));
  }
}

TEST_CASE("a faulty declaration or statement is refused at its cause") {
  for (const auto& [lines, cause] : std::vector<Fault>{
           {"input X: f32[4]", ":2:1: error: a declaration starts with size, in, out"},
           {"in X: float[4]", ":2:7: error: expected a type"},
           {"in X: f32[4, 1 - 1]", ":2:14: error: dimension 2 of 'X' is 0"},
           {"in X: f32[4294967296 * 4294967296 + 4]", "a dimension overflows"},
           {"size N = 1, N = 2", ":2:13: error: 'N' already names a size"},
           {"repeat 0", "it must be from 1"},
           {"repeat 1\nrepeat 1", "given twice"},
           {"in X: f32[] range(1, 0)", "is empty"},
           {"in X: f32[] range(0, inf)", "no finite f32"},
           {"in X: u8[] range(-1, 1)", "no finite u8"},
           {"in X: i32[] range(0, 0.5)", "whole numbers"},
           {"in X: f32[]", ":1:8: error: the kernel has no out or inout tensor"},
           {"tmp T: f32[]\nT[] = 1", "no out or inout tensor"},
           {"out Y: f32[]\ninout X: f32[]\nY[] = 1", ":3:7: error: no statement writes"},
           {"in X: f32[]\nX[] = 1", "declare it inout"},
           {"out Y: f32[]\nY[] = 1\nY[] = 2", ":4:1: error: 'Y' is written twice"},
           {"out Y: f32[2]\nY[0] = 1", "a statement writes a whole tensor"},
           {"out Y: f32[2, 2]\nY[i] = 1", "has rank 2"},
           {"out Y: f32[2, 2]\nY[i, i] = 1", "already names an axis"},
           {"out Y: f32[]\ntmp T: f32[]\nY[] = T[]\nT[] = 1", ":4:7: error: 'T' is read before"},
           {"inout X: f32[2, 2]\nX[i, j] = X[j, i]", "only at the element being written"},
           {"inout X: f32[2]\nout Y: f32[]\nY[] = X[0]\nX[i] = X[0]", ":5:8: error: 'X' may be"},
       }) {
    CHECK_THAT(refusal(lines), has_text(cause));
  }
  CHECK_THAT(file_refusal(""), has_text("f.kern:1:1: error: expected 'kernel'"));
  CHECK_THAT(file_refusal("kernel k {\n"), has_text("expected '}' to close the '{' on line 1"));
  CHECK_THAT(file_refusal(repeated(kCopy, 2)), has_text(":6:8: error: a kernel named 'k'"));
  CHECK_THAT(file_refusal(utf16(u"kernel", false)), has_text("UTF-16 with no byte-order mark"));
  CHECK_THAT(file_refusal(utf16(u"\uFEFFkernel", false) + '\n'),
             has_text("UTF-16, but is damaged"));
  CHECK_THAT(file_refusal(utf16(u"\uFEFF# \xD83D", true)), has_text("UTF-16, but is damaged"));
}

TEST_CASE("input past a limit is refused") {
  for (const auto& [lines, cause] : std::vector<Fault>{
           {std::string(kMaxFileBytes, ' '), "limit of 16 MiB"},
           {"size " + repeated("n", kMaxNameLength + 1) + " = 1", "limit of 200 characters"},
           {storing(repeated("(", 100'000)), "nests deeper than the limit"},
           {storing(repeated("-", 100'000)), "nests deeper than the limit"},
           {storing(repeated("not ", 100'000)), "nests deeper than the limit"},
           {storing(repeated("L[", 100'000)), "nests deeper than the limit"},
           {storing(repeated("exp(", 100'000)), "nests deeper than the limit"},
           {storing(repeated("F[i] + ", 100'000)), "deeper than the limit of 600"},
           {numbered("size N$ = 1\n", kMaxSizes + 1), "more sizes than the limit"},
           {numbered("in X$: f32[]\n", kMaxTensors + 1), "more tensors than the limit"},
           {"in X: f32[" + repeated("1, ", kMaxRank + 1) + "]", "more dimensions than the limit"},
           {"in X: f32[4294967296, 4294967296]", "limit of 256 GiB"},
           {storing("sum(" + numbered("k$ < 1, ", kMaxNestedAxes - 1) + "k < 1: 1)"), "of 32"},
           {storing("sum(" + numbered("k$ < 1, ", kMaxAxes)), "more axes than the limit"},
           {storing("sum(j < 4294967296: max(k < 4294967296: 1))"), "limit of 2^50"},
           {numbered("out Y$: i64[2]\nY$[i] = i" + repeated(" * 3", 550) + "\n", 125),
            "more nodes than the limit"},
       }) {
    CHECK_THAT(refusal(lines), has_text(cause));
  }
}

TEST_CASE("large but real input is accepted") {
  CHECK(refusal("in X: f32[3, 1073741824]\nout Y: f32[]\nY[] = sum(k < 3221225472: "
                "X[k // 1073741824, k % 1073741824])") == "accepted");
  CHECK(refusal(storing(numbered("F[i] * $ + ", 550) + "0")) == "accepted");
}

TEST_CASE("other languages' spellings are answered with this one's") {
  CHECK_THAT(refusal("in constant W: f32[8]"), has_text("'constant' goes last"));
  CHECK_THAT(refusal("const in W: f32[8]"), has_text("'constant' goes last"));
  CHECK_THAT(refusal(storing("bitcast(f32, I[i])")), has_text("bitcast(x, f16)"));
  CHECK_THAT(refusal(storing("bitcast<f32>(I[i])")), has_text("bitcast(x, f16)"));
  CHECK_THAT(refusal("in I: i32[8]\nout Y: i32[8]\nY[I[i]] = 1"), has_text("to scatter, write"));
}

TEST_CASE("the deepest and most shared kernel prints small, and parses back") {
  // Each value is used twice, so written out in full this would double at every step.
  std::string value = "(t0 := F[i])";
  for (int i = 1; i < kMaxDepth - 1; ++i) {
    value.insert(0, "(t" + std::to_string(i) + " := pow(");
    value += ", t" + std::to_string(i - 1) + "))";
  }
  const Kernel kernel = kernel_of(storing(value));
  CHECK(print_kernel(kernel).size() < 2 * value.size());
  CHECK(kernel_key(parse_kernels(print_kernel(kernel))[0]) == kernel_key(kernel));
}

TEST_CASE("printing renames a shared reduction's axis where it would shadow another") {
  CHECK(understood("sum(k < 2: F[k]) + max(k < 3: k * sum(j < 2: F[j]))") ==
        "sum(k < 2: F[k]) + max(k < 3: f32(k) * sum(k_2 < 2: F[k_2]))");
}

TEST_CASE("each example holds the kernel that it is named after") {
  for (const auto& file :
       std::filesystem::directory_iterator(KERNTUNE_SOURCE_DIR "/docs/examples")) {
    if (file.path().extension() != ".kern") continue;
    std::ostringstream text;
    text << std::ifstream(file.path()).rdbuf();
    CHECK(parse_kernels(text.str(), file.path().string())[0].name == file.path().stem().string());
  }
}

}  // namespace
}  // namespace kerntune
