#include <dlfcn.h>

#include <memory>

#include "tests/catch.h"
#include "tests/integration/cli/sandbox.h"
#include "tuner/target/target.h"

namespace kerntune::testing {
namespace {

// Calls the library's function as the product of kGemm's shapes.
void check_product(const std::string& path, const std::string& symbol) {
  // Never closed: OpenMP's threads outlive the call.
  void* library = dlopen(path.c_str(), RTLD_NOW);
  REQUIRE(library != nullptr);
  const auto function = reinterpret_cast<void (*)(const float*, const float*, float*, void*)>(
      dlsym(library, symbol.c_str()));
  const auto* scratch_bytes =
      static_cast<const size_t*>(dlsym(library, (symbol + "_scratch_bytes").c_str()));
  REQUIRE(function != nullptr);
  REQUIRE(scratch_bytes != nullptr);

  constexpr int kM = 6, kN = 24, kK = 20;
  std::vector<float> a(kM * kK), b(kK * kN), expected(kM * kN), c(kM * kN, -1000);
  for (int i = 0; i < kM * kK; ++i) a[i] = static_cast<float>(i % 7 - 3);
  for (int i = 0; i < kK * kN; ++i) b[i] = static_cast<float>(i % 11 - 5);
  for (int i = 0; i < kM * kN; ++i) {
    for (int k = 0; k < kK; ++k) expected[i] += a[i / kN * kK + k] * b[k * kN + i % kN];
  }
  const std::unique_ptr<void, void (*)(void*)> scratch(
      std::aligned_alloc(64, *scratch_bytes / 64 * 64 + 64), std::free);
  function(a.data(), b.data(), c.data(), scratch.get());
  CHECK(c == expected);
}

void compile(const Sandbox& sandbox, const std::string& source, const std::string& library) {
  const Finished compiler =
      Process(sandbox, {"-shared", "-fPIC", "-fopenmp", source, "-o", library, "-lm"}, "cc").wait();
  INFO(compiler.err);
  REQUIRE(compiler.status == 0);
}

TEST_CASE("the winner is emitted as C and as a library") {
  const Sandbox sandbox;
  const Finished miss = sandbox.run({"emit", "gemm.kern", "-o", "gemm.c"});
  CHECK(miss.status == 3);
  CHECK_THAT(miss.err, has_text("kerntune tune") && has_text("--heuristic"));
  CHECK_FALSE(std::filesystem::exists(sandbox.file("gemm.c")));

  sandbox.output({"tune", "gemm.kern", "--trials", "3"});
  sandbox.output({"emit", "gemm.kern", "-o", "gemm.so"});
  check_product(sandbox.file("gemm.so"), "gemm");

  sandbox.output({"emit", "gemm.kern", "-o", "gemm.c", "--symbol", "my_gemm"});
  compile(sandbox, "gemm.c", "plain.so");
  check_product(sandbox.file("plain.so"), "my_gemm");
  CHECK(sandbox.output({"emit", "gemm.kern", "-o", "-", "--symbol", "my_gemm"}) ==
        read_text(sandbox.file("gemm.c")));
}

TEST_CASE("a build can ask for a header, the flags, and the heuristic on a miss") {
  const Sandbox sandbox;
  const Arguments emit{"emit", "gemm.kern", "-o", "gemm.c", "--fallback"};
  const Finished miss = sandbox.run(emit + Arguments{"--header=gemm.h", "--flags-file=flags"});
  CHECK(miss.status == 0);
  CHECK_THAT(miss.err, has_text("heuristic"));
  // The compiler holds the header to the definitions.
  const Arguments build{"@flags", "-include", "gemm.h", "-shared", "-fPIC", "gemm.c", "-o", "a.so"};
  REQUIRE(Process(sandbox, build, "cc").wait().status == 0);
  check_product(sandbox.file("a.so"), "gemm");

  sandbox.output({"tune", "gemm.kern", "--trials", "1"});
  CHECK(sandbox.run(emit).err.empty());
  CHECK(sandbox.run(emit + Arguments{"--header=gemm.kern"}).status == 2);
  CHECK_THAT(sandbox.run(emit + Arguments{"--header=./gemm.c"}).err, has_text("two outputs"));
}

TEST_CASE("names that are words of C change nothing") {
  const Sandbox sandbox;
  sandbox.write("words.kern",
                "kernel double {\n in float: f32[6, 20]\n in scratch: f32[20, 24]\n"
                " out return: f32[6, 24]\n"
                " return[for, int] = sum(NULL < 20: float[for, NULL] * scratch[NULL, int])\n}");
  // The clash is reported although nothing is cached yet.
  const Finished clash = sandbox.run({"emit", "words.kern", "-o", "words.so"});
  CHECK(clash.status == 2);
  CHECK_THAT(clash.err, has_text("--symbol"));

  sandbox.output({"tune", "words.kern", "--trials", "1"});
  sandbox.output({"emit", "words.kern", "-o", "words.so", "--symbol", "words"});
  check_product(sandbox.file("words.so"), "words");
}

TEST_CASE("the heuristic needs no database, and for C no compiler or device") {
  Sandbox sandbox;
  sandbox.write("cache.db", "not a database");
  sandbox.output({"emit", "gemm.kern", "--heuristic", "-o", "gemm.so"});
  check_product(sandbox.file("gemm.so"), "gemm");

  sandbox.environment["KERNTUNE_CC"] = "no-such-compiler";
  CHECK_THAT(sandbox.output({"emit", "gemm.kern", "--heuristic", "-o", "-"}),
             has_text("void gemm("));
  for (const std::string_view isa : cpu_isas()) {
    CAPTURE(isa);
    const std::string device = "cpu:" + std::string(isa);
    CHECK_THAT(sandbox.output({"emit", "gemm.kern", "--heuristic", "--device", device, "-o", "-"}),
               has_text("void gemm("));
  }

  const std::string library = read_text(sandbox.file("gemm.so"));
  const Finished failed = sandbox.run({"emit", "gemm.kern", "--heuristic", "-o", "gemm.so"});
  CHECK(failed.status == 1);
  CHECK_THAT(failed.err, has_text("no-such-compiler"));
  CHECK(read_text(sandbox.file("gemm.so")) == library);
}

TEST_CASE("the schedule that explain shows gives the same code when forced") {
  const Sandbox sandbox;
  const std::string text = sandbox.output({"explain", "gemm.kern"});
  CHECK_THAT(text, has_text("kernel gemm") && has_text("upcast.i") && has_text("Loop nest after"));
  const size_t heading = text.find("== Schedule: the heuristic's");
  REQUIRE(heading != std::string::npos);
  const size_t start = text.find('\n', heading) + 1;
  const std::string schedule = text.substr(start, text.find('\n', start) - start);
  CHECK(sandbox.output({"emit", "gemm.kern", "--schedule", schedule, "-o", "-"}) ==
        sandbox.output({"emit", "gemm.kern", "--heuristic", "-o", "-"}));
}

}  // namespace
}  // namespace kerntune::testing
