#include <functional>
#include <set>

#include "tests/catch.h"
#include "tests/unit/source/problems.h"
#include "tuner/source/configuration.h"
#include "tuner/source/solver.h"

namespace kerntune::testing {
namespace {

using Change = std::function<void(Problem&)>;
using Blocks = std::array<int64_t, 3>;

Blocks blocks_at(const SourceKernel& kernel, const std::string& text) {
  return launch_of(kernel, parse_configuration(kernel, text)).blocks;
}

TEST_CASE("a global size counts threads in OpenCL and blocks in CUDA") {
  Problem problem;
  CHECK(blocks_at(problem.read(), "WG=16 TILE=2") == Blocks{32, 1, 1});
  problem.kernel()["Language"] = "CUDA";
  CHECK(blocks_at(problem.read(), "TILE=2, WG=16") == Blocks{500, 1, 1});
}

TEST_CASE("Kernel Tuner's dialect divides a problem size, and adds its defines") {
  Problem problem;
  problem.kernel().update({{"ProblemSize", {100, 7}}, {"GridDivX", {"WG", "TILE"}}});
  problem.kernel()["Arguments"][0]["Size"] = "ProblemSize[0] * ProblemSize[1] + max(TILE)";
  const SourceKernel kernel = problem.read({{"Y", 9}});
  CHECK(blocks_at(kernel, "WG=16 TILE=3") == Blocks{3, 9, 1});
  CHECK(kernel.arguments[0].count == 903);
  CHECK_THAT(source_of(kernel, {0, 2}),
             Catch::StartsWith("#define WG 16\n#define TILE 3\n#define grid_size_x 3\n") &&
                 Catch::Contains("#define kernel_tuner 1\n#line 1 \"source\"\n__kernel"));
}

TEST_CASE("values of every type are spelled as macros, and their texts read back") {
  Problem problem;
  problem.parameters() = nlohmann::json::parse(R"([
    {"Name": "WG", "Type": "float", "Values": "[1, 0.25]"},
    {"Name": "TILE", "Type": "bool", "Values": [true, 0]},
    {"Name": "T", "Type": "string", "Values": "['unsigned int', 'a,\"b']"}])");
  const SourceKernel kernel = problem.read();
  CHECK_THAT(source_of(kernel, {0, 0, 0}),
             Catch::StartsWith("#define WG 1.0\n#define TILE 1\n#define T unsigned int\n"));
  CHECK(parse_configuration(kernel, configuration_text(kernel, {1, 1, 1})) ==
        Configuration{1, 1, 1});
  const std::map<std::string, std::string> shown{
      {"WG", "1.0"}, {"TILE", "true"}, {"T", "\"unsigned int\""}};
  CHECK(problem.tunable()->parameters(configuration_text(kernel, {0, 0, 0})) == shown);
}

TEST_CASE("an unroll factor is a constant in CUDA, and 0 removes its pragma") {
  Problem problem;
  problem.kernel()["Language"] = "CUDA";
  problem.parameters().push_back({{"Name", "loop_unroll_factor_k"}, {"Values", "[0, 4]"}});
  problem.files["in/scale.cl"] = "  #pragma unroll loop_unroll_factor_k\nfor (;;);\n";
  CHECK_THAT(
      source_of(problem.read(), {0, 0, 1}),
      Catch::Contains("constexpr int loop_unroll_factor_k = 4;") && Catch::Contains("#pragma"));
  CHECK_THAT(source_of(problem.read(), {0, 0, 0}), !Catch::Contains("#pragma"));
}

TEST_CASE("a kernel's own includes travel with it, and no absolute one does") {
  Problem problem;
  problem.kernel()["CompilerOptions"] = {"-O3 -I more -DX=unsigned int", "-I/usr/src/app"};
  problem.files = {
      {"in/scale.cl", "#include \"../up.h\"\r\n # include <deep.h>\r\n#include \"/etc/x\"\r\n"},
      {"up.h", "#include \"in/more/deep.h\" // \xe9"},
      {"in/more/deep.h", "#include \"../../up.h\""},
      {"/etc/x", "secret"}};
  const SourceKernel kernel = problem.read();
  CHECK(kernel.source == "#include \"1_up.h\"\n # include \"2_deep.h\"\n#include \"/etc/x\"\n");
  CHECK(kernel.includes.size() == 2);
  CHECK(kernel.includes.at("2_deep.h") == "#include \"1_up.h\"\n");
  CHECK(kernel.options == std::vector<std::string>{"-O3", "-DX=unsigned int"});
}

TEST_CASE("the key covers all that a result depends on, and survives the kernel's own text") {
  Problem base;
  base.files["in/scale.cl"] += "#include \"a.h\"\n";
  base.files["in/a.h"] = "int a;";
  base.files["in/y.bin"] = std::string(4000, 'a');
  base.kernel()["ReferenceArguments"] = {
      {{"TargetName", "y"}, {"FillType", "BinaryRaw"}, {"DataSource", "y.bin"}}};
  const std::vector<Change> changes{
      [](Problem&) {},
      [](Problem& p) { p.parameters()[1]["Values"] = "[1, 2, 3, 4]"; },
      [](Problem& p) { p.conditions()[0]["Expression"] = "WG < 100"; },
      [](Problem& p) { p.parameters()[1]["Default"] = 2; },
      [](Problem& p) { p.files["in/scale.cl"] += "//"; },
      [](Problem& p) { p.files["in/a.h"] += "//"; },
      [](Problem& p) { p.files["in/y.bin"][7] = 'b'; },
      [](Problem& p) { p.kernel()["CompilerOptions"] = {"-cl-mad-enable"}; },
      [](Problem& p) { p.kernel()["LocalSize"]["Y"] = 2; },
      [](Problem& p) { p.kernel()["SharedMemory"] = "4 * WG"; },
      [](Problem& p) { p.kernel()["Arguments"][1]["FillValue"] = -0.5; },
      [](Problem& p) { p.kernel()["Arguments"][0]["FillType"] = "Random"; },
      [](Problem& p) {
        p.kernel()["Arguments"].push_back(
            {{"Type", "float4"}, {"MemoryType", "Local"}, {"Size", "WG"}});
      },
      [](Problem& p) { p.kernel()["ReferenceArguments"][0]["ValidationThreshold"] = 0.5; },
      [](Problem& p) {
        p.kernel()["ReferenceArguments"][0]["ValidationMethod"] = "AbsoluteDifference";
      },
      [](Problem& p) { p.kernel().erase("ReferenceArguments"); },
      [](Problem& p) {
        p.kernel().erase("ReferenceArguments");
        p.kernel()["ReferenceFormula"] = "y.kern";
        p.files["in/y.kern"] = "kernel k {\n size N = 1000\n out Y: f32[N]\n Y[i] = 1\n}";
      }};
  std::set<std::string> keys;
  std::set<std::string> families;
  for (const Change& change : changes) {
    Problem problem = base;
    change(problem);
    const Tunable kernel = problem.tunable();
    CHECK(tunable_from_text(kernel->text())->key() == kernel->key());
    keys.insert(kernel->key());
    families.insert(kernel->family());
  }
  CHECK(keys.size() == changes.size());
  CHECK(families.size() == changes.size() - 3);
}

TEST_CASE("a released kernel keeps its key") {
  CHECK(Problem().tunable()->key() ==
        "d088bcb88f84bf7b995bfa92a26be0d1bd1ef4b5cb7fb4660238646dab7b2b5d");
}

TEST_CASE("a default that the outputs are compared with is part of the family") {
  Problem problem;
  const std::string family = problem.tunable()->family();
  problem.parameters()[1]["Values"] = "[1, 2, 3, 4]";
  CHECK(problem.tunable()->family() == family);
  problem.parameters()[1]["Values"] = "[4, 1, 2, 3]";
  CHECK(problem.tunable()->family() != family);
}

TEST_CASE("a default that breaks a condition gives way to one near it") {
  Problem problem;
  problem.parameters()[0]["Default"] = 128;
  problem.parameters()[1]["Default"] = {3};
  CHECK(default_configuration(problem.read()) == Configuration{3, 0});
  problem.conditions()[0]["Expression"] = "WG < 0";
  CHECK_THROWS_WITH(default_configuration(problem.read()), Catch::Contains("breaks \"WG < 0\""));
}

TEST_CASE("a faulty file is refused with the place and the cause") {
  const auto [change, cause] = GENERATE(table<Change, std::string>({
      {[](Problem& p) { p.kernel()["Language"] = "Vulkan"; }, "'Vulkan' is not supported"},
      {[](Problem& p) { p.kernel()["KernelFile"] = "lost.cl"; }, "there is no file in/lost.cl"},
      {[](Problem& p) { p.kernel().erase("Arguments"); }, "'Arguments' must list"},
      {[](Problem& p) { p.kernel()["compiler_options"] = "-w"; }, "spelled 'CompilerOptions'"},
      {[](Problem& p) { p.kernel()["LocalSize"]["X"] = "WGS"; }, "unknown name 'WGS'"},
      {[](Problem& p) {
         p.kernel()["Files"] = {{"../x", ""}};
       },
       "a name in 'Files'"},
      {[](Problem& p) { p.kernel()["Arguments"][0]["FillType"] = "Script"; },
       "'Script' is not supported"},
      {[](Problem& p) { p.kernel()["Arguments"][0]["Size"] = 1e12; }, "whole number from 1 to"},
      {[](Problem& p) { p.kernel()["Arguments"][0]["AccessType"] = "ReadOnly"; },
       "no argument is written"},
      {[](Problem& p) {
         p.kernel()["Arguments"][0].update({{"FillType", "BinaryRaw"}, {"DataSource", "scale.cl"}});
       },
       "has 25 bytes, but y takes 4000"},
      {[](Problem& p) {
         p.kernel()["ReferenceArguments"] = {{{"TargetName", "x"}}};
       },
       "must name one Vector"},
      {[](Problem& p) { p.kernel()["Arguments"][0]["DataSource"] = "i"; }, "needs a FillType"},
      {[](Problem& p) { p.kernel()["Arguments"][0].erase("Size"); }, "'Size' is missing"},
      {[](Problem& p) { p.json["ReferenceFormula"] = "y.kern"; }, "belongs in KernelSpecification"},
      {[](Problem& p) { p.parameters()[1]["Name"] = "WG"; }, "listed twice"},
      {[](Problem& p) { p.parameters()[1]["Name"] = "A\n#error"; }, "a parameter is a macro"},
      {[](Problem& p) { p.parameters()[1]["Values"] = "['1\\n#error']"; }, "one line"},
      {[](Problem& p) { p.parameters()[1]["Values"] = "[]"; }, "1 to 100000 values"},
  }));
  Problem problem;
  change(problem);
  CHECK_THROWS_WITH(problem.read(),
                    Catch::StartsWith("in/problem.json:") && Catch::Contains(cause));
}

TEST_CASE("a problem from the wire can name no file") {
  CHECK_THROWS_WITH(source_from_text(Problem().json.dump()), Catch::Contains("there is no file"));
}

}  // namespace
}  // namespace kerntune::testing
