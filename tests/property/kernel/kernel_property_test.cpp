// Properties of the language over random kernels. A failure prints the kernel's text.
#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "proto/kernel_json.h"
#include "proto/kernel_message.h"
#include "tests/catch.h"
#include "tests/support/random_kernel.h"
#include "tuner/kernel/key.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/kernel/syntax/print.h"
#include "tuner/kernel/vocabulary.h"

namespace kerntune {
namespace {

using Property = std::function<void(const std::string& text, const Kernel& kernel, Random& random)>;

void for_random_kernels(int count, const Property& property) {
  for (int seed = 0; seed < count; ++seed) {
    Random random(seed);
    const std::string text = random_kernel_text(random);
    INFO("seed " << seed << "\n" << text);
    property(text, parse_kernels(text)[0], random);
  }
}

// What kernel.h promises about the types of a node's operands.
bool is_well_typed(const Node& node, const Kernel& kernel) {
  std::vector<DType> expected(node.operands.size(), node.type);
  if (node.op == Op::to_bits) return node.type == compute_type(bits_type(node.cast_to));
  if (names_a_type(node.op)) return node.type == compute_type(node.cast_to);
  if (node.op == Op::load) {
    std::fill_n(expected.begin(), kernel.tensors[node.tensor].shape.size(), DType::i64);
  } else if (node.op == Op::where) {
    expected[0] = DType::boolean;
  } else if (is_comparison(node.op)) {
    expected.assign(2, kernel.nodes[node.operands[0]].type);
    if (expected[0] == DType::boolean || node.type != DType::boolean) return false;
  } else if (node.op != Op::literal) {
    const bool is_logical = node.op >= Op::logical_and && node.op <= Op::logical_not;
    const bool needs_float = node.op == Op::div || (node.op >= Op::floor && node.op <= Op::erf);
    if (is_logical != (node.type == DType::boolean)) return false;
    if (needs_float && !is_float(node.type)) return false;
  }
  const auto type_of = [&](NodeId id) { return kernel.nodes[id].type; };
  return node.type == compute_type(node.type) &&
         std::ranges::equal(node.operands, expected, {}, type_of);
}

void require_invariants(const Kernel& kernel) {
  std::set<NodeId> used;
  std::vector<int> binders(kernel.axes.size());
  for (const Statement& statement : kernel.statements) {
    used.insert(statement.value);
    for (const AxisId axis : statement.axes) ++binders[axis];
  }
  for (NodeId id = 0; id < std::ssize(kernel.nodes); ++id) {
    const Node& node = kernel.nodes[id];
    REQUIRE(std::ranges::all_of(node.operands, [&](NodeId operand) { return operand < id; }));
    REQUIRE(is_well_typed(node, kernel));
    used.insert(node.operands.begin(), node.operands.end());
    for (const AxisId axis : node.axes) binders[axis] += is_reduction(node.op) ? 1 : 0;
  }
  REQUIRE(used.size() == kernel.nodes.size());
  REQUIRE(binders == std::vector<int>(kernel.axes.size(), 1));
}

// Gives the kernel and each tensor and axis a random new name.
std::string renamed(const std::string& text, const Kernel& kernel, Random& random) {
  std::map<std::string, std::string> names{{kernel.name, ""}};
  for (const Tensor& tensor : kernel.tensors) names.emplace(tensor.name, "");
  for (const Axis& axis : kernel.axes) names.emplace(axis.name, "");
  for (auto& entry : names) entry.second = "n" + std::to_string(random.next());
  std::string result;
  std::string word;
  for (const char c : text) {
    if (is_name_character(c)) {
      word += c;
      continue;
    }
    result += names.contains(word) ? names[word] : word;
    result += c;
    word.clear();
  }
  return result;
}

std::string without_ranges(std::string text) {
  for (size_t at = text.find(" range("); at != std::string::npos; at = text.find(" range(")) {
    text.erase(at, text.find(')', at) + 1 - at);
  }
  return text;
}

// Copies of `kernel`, each with one detail of its meaning changed. They need not be valid.
std::vector<Kernel> changed_copies(const Kernel& kernel, Random& random) {
  std::vector<Kernel> copies;
  const auto copy = [&]() -> Kernel& { return copies.emplace_back(kernel); };
  const auto other_type = [](DType type) { return type == DType::f16 ? DType::bf16 : DType::f16; };
  const auto tensor = random.below(std::ssize(kernel.tensors));
  const Tensor& chosen = kernel.tensors[tensor];
  copy().tensors[tensor].type = other_type(chosen.type);
  copy().tensors[tensor].shape.push_back(1);
  copy().tensors[tensor].is_constant = !chosen.is_constant;
  if (!chosen.shape.empty()) ++copy().tensors[tensor].shape[0];
  if (chosen.role != TensorRole::out) copy().tensors[tensor].role = TensorRole::out;
  if (!kernel.axes.empty()) ++copy().axes[random.below(std::ssize(kernel.axes))].extent;
  ++copy().statements.back().target;
  --copy().statements.back().value;
  if (kernel.statements[0].axes.size() > 1) std::ranges::reverse(copy().statements[0].axes);
  for (size_t id = 0; id < kernel.nodes.size(); ++id) {
    const Node& node = kernel.nodes[id];
    if (!node.operands.empty()) ++copy().nodes[id].operands.back();
    if (!node.axes.empty()) ++copy().nodes[id].axes.back();
    Node& changed = copy().nodes[id];
    if (node.op == Op::literal) {
      changed.integer ^= 1;
      changed.real = std::nextafter(node.real, -1e300);
    } else if (node.op == Op::load) {
      ++changed.tensor;
    } else if (names_a_type(node.op)) {
      changed.cast_to = other_type(node.cast_to);
    } else {
      changed.op = static_cast<Op>(static_cast<int>(node.op) - 1);
    }
  }
  return copies;
}

// Replaces, inserts or drops a few characters, or copies some from elsewhere in the text.
std::string mutated(std::string text, Random& random) {
  constexpr std::string_view kCharacters = "0123456789ijk-+*/%<=,:.()[]{}\"\\#\n \xE2\xFF";
  for (int64_t edits = random.between(1, 2); edits > 0; --edits) {
    const size_t from = random.below(std::ssize(text));
    const std::string patch = random.chance(0.7) ? std::string(1, random.pick(kCharacters))
                                                 : text.substr(from, random.below(12));
    const size_t at = random.below(std::ssize(text));
    text.replace(at, random.below(3), patch);
  }
  return text;
}

// Counts the texts that `read` accepts. It must refuse the others with a position.
int count_accepted(const std::string& text, Random& random,
                   const std::function<std::vector<Kernel>(const std::string&)>& read) {
  int accepted = 0;
  for (int i = 0; i < 20; ++i) {
    const std::string mutant = mutated(text, random);
    INFO(mutant);
    std::vector<Kernel> kernels;
    try {
      kernels = read(mutant);
    } catch (const InputError& error) {
      const std::string_view message = error.what();
      REQUIRE((message.starts_with("f:") && message.ends_with('^')));
      continue;
    }
    require_invariants(kernels[0]);
    REQUIRE(kernel_key(parse_kernels(print_kernel(kernels[0]))[0]) == kernel_key(kernels[0]));
    ++accepted;
  }
  return accepted;
}

TEST_CASE("random kernels keep the invariants, and cover the language") {
  std::set<Op> ops;
  std::set<DType> types;
  std::set<TensorRole> roles;
  for_random_kernels(1000, [&](const std::string&, const Kernel& kernel, Random&) {
    require_invariants(kernel);
    for (const Node& node : kernel.nodes) ops.insert(node.op);
    for (const Statement& statement : kernel.statements) {
      types.insert(kernel.tensors[statement.target].type);
      roles.insert(kernel.tensors[statement.target].role);
    }
  });
  CHECK(ops.size() == static_cast<size_t>(Op::min) - 1);  // All but Op::dot and Op::size.
  CHECK(types.size() == static_cast<size_t>(DType::u32) + 1);
  CHECK(roles.size() == 3);
}

TEST_CASE("text, message and JSON round-trip") {
  for_random_kernels(500, [](const std::string&, const Kernel& kernel, Random&) {
    REQUIRE(kernel_key(parse_kernels(print_kernel(kernel))[0]) == kernel_key(kernel));
    v1::Kernel received;
    REQUIRE(received.ParseFromString(to_message(kernel).SerializeAsString()));
    REQUIRE(from_message(received) == kernel);
    REQUIRE(kernels_from_json(kernel_to_json(kernel), "f") == std::vector{kernel});
  });
}

TEST_CASE("names, repeat, ranges and unused sizes leave the key alone") {
  for_random_kernels(300, [&](const std::string& text, const Kernel& kernel, Random& random) {
    std::string other = without_ranges(renamed(text, kernel, random));
    other.insert(other.find('\n'), "\n  size Unused = 3\n  repeat 7");
    const Kernel twin = parse_kernels(other)[0];
    REQUIRE(twin.tensors[0].name != kernel.tensors[0].name);
    REQUIRE(kernel_key(twin) == kernel_key(kernel));
  });
}

TEST_CASE("any change of meaning alters the key") {
  for_random_kernels(300, [](const std::string&, const Kernel& kernel, Random& random) {
    std::set<std::string> keys{kernel_key(kernel)};
    for (const Kernel& changed : changed_copies(kernel, random)) {
      REQUIRE(keys.insert(kernel_key(changed)).second);
    }
  });
}

TEST_CASE("mutated text and JSON give a sound kernel or a located error") {
  int texts = 0;
  int messages = 0;
  for_random_kernels(150, [&](const std::string& text, const Kernel& kernel, Random& random) {
    texts += count_accepted(text, random, [](const auto& s) { return parse_kernels(s, "f"); });
    messages += count_accepted(kernel_to_json(kernel), random,
                               [](const auto& s) { return kernels_from_json(s, "f"); });
  });
  CHECK(texts > 20);
  CHECK(messages > 20);
}

}  // namespace
}  // namespace kerntune
