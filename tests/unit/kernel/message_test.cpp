// Kernels as protobuf messages and as JSON.
#include <cmath>
#include <fstream>
#include <functional>
#include <sstream>

#include "proto/kernel_json.h"
#include "proto/kernel_message.h"
#include "tests/catch.h"
#include "tests/unit/kernel/snippets.h"
#include "tuner/kernel/key.h"
#include "tuner/kernel/limits.h"
#include "tuner/kernel/work.h"

namespace kerntune {
namespace {

using Message = v1::Kernel;

// Its nodes are i, k, the load, the sum, 0.5 and the product.
Kernel half_row_sum() {
  return kernel_of("in X: f32[32, 64]\nout Y: f32[32]\nY[i] = sum(k < 64: X[i, k]) * 0.5");
}

std::string json_in_manual() {
  std::ostringstream stream;
  stream << std::ifstream(KERNTUNE_SOURCE_DIR "/docs/language.md").rdbuf();
  const std::string manual = stream.str();
  const size_t start = manual.find("```json\n") + 8;
  return manual.substr(start, manual.find("```", start) - start);
}

std::string json_refusal(const std::string& text) {
  return refusal_by([&] { kernels_from_json(text, "f.json"); });
}

// The refusal of the manual's example once `old` in it is `with`.
std::string edited_refusal(const std::string& old, const std::string& with) {
  std::string text = json_in_manual();
  return json_refusal(text.replace(text.find(old), old.size(), with));
}

void add_doublings(Message& message, int count) {
  for (int i = 0; i < count; ++i) {
    const int last = message.nodes_size() - 1;
    Message::Node& node = *message.add_nodes();
    node.set_op(Message::OP_ADD);
    node.add_operands(last);
    node.add_operands(last);
    message.mutable_statements(0)->set_value(last + 1);
  }
}

TEST_CASE("the manual's JSON means what its text does") {
  CHECK(kernel_key(kernels_from_json(json_in_manual(), "f")[0]) == kernel_key(half_row_sum()));
}

TEST_CASE("extreme literals survive text and JSON") {
  for (const char* value :
       {"F[i + 1 else -inf] + inf", "F[i] * -0.0", "D[i] * 5e-324 + 1.7976931348623157e308",
        "L[i] * 9007199254740993 + -9223372036854775808", "F[i] * 7.0385307e-26", "f16(0.1)",
        "B[i + 1 else 1] and bool(0)", "0", "0.0 / 0.0", "D[i] * 1e19", "maximum(1.5, f64(2))"}) {
    INFO(value);
    const Kernel kernel = kernel_of(storing(value));
    CHECK(kernel_key(kernels_from_json(kernel_to_json(kernel), "f")[0]) == kernel_key(kernel));
    CHECK(kernel_key(parse_kernels(print_kernel(kernel))[0]) == kernel_key(kernel));
  }
}

TEST_CASE("a JSON file holds one message, an array or lines") {
  const Kernel first = half_row_sum();
  Kernel second = first;
  second.name = "second";
  const std::string a = kernel_to_json(first);
  const std::string b = kernel_to_json(second);
  CHECK(kernels_from_json("\xEF\xBB\xBF" + a + "\r\n\r\n" + b, "f") == std::vector{first, second});
  CHECK(kernels_from_json("[ " + a + " ,\n" + b + " ]\n", "f") == std::vector{first, second});
  CHECK_THAT(json_refusal(a + "\n" + a), has_text("f.json:2:1: error: a kernel named 'k'"));
}

TEST_CASE("faulty JSON is refused at its place") {
  CHECK_THAT(json_refusal(" \n"), has_text("holds no kernel"));
  CHECK_THAT(json_refusal("[]"), has_text("holds no kernel"));
  CHECK_THAT(json_refusal("[{}, 7]"), has_text("f.json:1:6: error: expected '{'"));
  CHECK_THAT(json_refusal("kernel k {}"), has_text("f.json:1:1: error: expected '{'"));
  CHECK_THAT(json_refusal("{\n \"name\": \"k\",\n}"), has_text("f.json:3:1: error: syntax error"));
  CHECK_THAT(json_refusal("{\"name\": \"k\\"), has_text("f.json:1:13: error: syntax error"));
  CHECK_THAT(json_refusal("{}\n{} // b"),
             has_text("f.json:2:4: error: syntax error") && has_text("no comments"));
  CHECK_THAT(json_refusal("{\"repeat\": 1e999}"), has_text("too large"));
  CHECK_THAT(json_refusal(repeated("[", 1'000'000)), has_text(":1:17: error: the JSON nests"));
  CHECK_THAT(edited_refusal("\"real\"", "\"reel\""), has_text("reel"));
  CHECK_THAT(edited_refusal("OP_MUL", "OP_TIMES"), has_text("OP_TIMES"));
  CHECK_THAT(edited_refusal("[0, 1]", "[1, 0]"),
             has_text("f.json:11:5: error: kernel 'half_row_sum', nodes[2]: index 1 of 'X'"));
}

TEST_CASE("a faulty message is refused, naming the entry") {
  const auto check = [](const std::string& cause, const std::function<void(Message&)>& spoil) {
    Message message = to_message(half_row_sum());
    spoil(message);
    CHECK_THAT(refusal_by([&] { from_message(message); }), has_text(cause));
  };
  check("has no name", [](Message& m) { m.clear_name(); });
  check("'a b' is not a name", [](Message& m) { m.set_name("a b"); });
  check("repeat is -1", [](Message& m) { m.set_repeat(-1); });
  check("sizes[0]: 'inf' is a keyword", [](Message& m) { m.add_sizes()->set_name("inf"); });
  check("tensors[0]: 'X*/' is not", [](Message& m) { m.mutable_tensors(0)->set_name("X*/"); });
  check("tensors[1]: 'role' is missing", [](Message& m) { m.mutable_tensors(1)->clear_role(); });
  check("limit of 256 GiB", [](Message& m) { m.mutable_tensors(0)->add_shape(INT64_MAX); });
  check("no finite f32", [](Message& m) { m.mutable_tensors(0)->mutable_range()->set_low(NAN); });
  check("axes[1]: the extent", [](Message& m) { m.mutable_axes(1)->set_extent(-4); });
  check("nodes[0]: 'op' is 99", [](Message& m) { m.mutable_nodes(0)->set_op(Message::Op{99}); });
  check("nodes[0]: OP_AXIS needs", [](Message& m) { m.mutable_nodes(0)->clear_axes(); });
  check("nodes[1]: it refers to axis 2", [](Message& m) { m.mutable_nodes(1)->set_axes(0, 2); });
  check("nodes[2]: unknown tensor 'Z'", [](Message& m) { m.mutable_nodes(2)->set_tensor("Z"); });
  check("nodes[3]: OP_SUM has 0 operands",
        [](Message& m) { m.mutable_nodes(3)->clear_operands(); });
  check("nodes[3]: 'sum' needs", [](Message& m) { m.mutable_nodes(3)->clear_axes(); });
  check("nodes[4]: a literal cannot be NaN", [](Message& m) { m.mutable_nodes(4)->set_real(NAN); });
  check("nodes[4]: OP_LITERAL needs", [](Message& m) { m.mutable_nodes(4)->clear_real(); });
  check("nodes[5]: it refers to node 5",
        [](Message& m) { m.mutable_nodes(5)->set_operands(0, 5); });
  check("nodes[5]: OP_MUL has no 'real'", [](Message& m) { m.mutable_nodes(5)->set_real(1); });
  check("axis 'i' is bound twice", [](Message& m) { m.mutable_nodes(3)->add_axes(0); });
  check("axis 'k' is read where", [](Message& m) { m.mutable_nodes(5)->set_operands(1, 2); });
  check("'value' is missing", [](Message& m) { m.mutable_statements(0)->clear_value(); });
  check("statements[0]: axis 'i' has extent 9",
        [](Message& m) { m.mutable_axes(0)->set_extent(9); });
  check("tensors[1]: no statement writes", [](Message& m) { m.clear_statements(); });
  check("nodes[2]: 'X' is read before",
        [](Message& m) { m.mutable_tensors(0)->set_role(Message::ROLE_TMP); });
  check("deeper than the limit", [](Message& m) { add_doublings(m, kMaxDepth); });
  check("more nodes than the limit", [](Message& m) { add_doublings(m, kMaxNodes); });
}

TEST_CASE("a message that shares every node is handled node by node") {
  Message message = to_message(half_row_sum());
  add_doublings(message, 500);
  const Kernel kernel = formula_from(message);
  CHECK(kernel.nodes.size() == 506);
  CHECK(work_of(kernel).operations == 32 * (64 + 1 + 500));
  CHECK(parse_kernels(print_kernel(kernel))[0] == kernel);
}

}  // namespace
}  // namespace kerntune
