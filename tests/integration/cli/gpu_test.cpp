// The commands on OpenCL, on the CUDA test double, and with no GPU at all.
#include <csignal>

#include "tests/catch.h"
#include "tests/fake_cuda/fake_cuda.h"
#include "tests/integration/cli/json_output.h"
#include "tests/integration/cli/sandbox.h"

namespace kerntune::testing {
namespace {

// A sandbox whose programs see fake CUDA devices.
class CudaSandbox : public Sandbox {
 public:
  explicit CudaSandbox(const FakeCuda::Options& options = {.devices = 2}) : cuda(options) {
    for (const char* name : {"KERNTUNE_CUDA_DRIVER", "KERNTUNE_NVRTC", "CUDA_TEST_DOUBLE"}) {
      if (const char* value = std::getenv(name)) environment[name] = value;
    }
  }

  FakeCuda cuda;
};

TEST_CASE("devices says why a kind is missing") {
  const Finished finished = Sandbox().run({"devices", "--json"});
  CHECK(finished.status == 0);
  CHECK(Json::parse(finished.out).at("device") == "cpu:0");
  CHECK_THAT(finished.err, has_text("cuda: ") && has_text("opencl: "));
}

TEST_CASE("GPU code is emitted and explained with no GPU") {
  const Sandbox sandbox;
  for (const char* device : {"cuda", "cuda:sm_80", "cuda:sm_86", "cuda:sm_89", "cuda:sm_90"}) {
    CAPTURE(device);
    CHECK_THAT(sandbox.output({"emit", "gemm.kern", "--heuristic", "--device", device, "-o", "-"}),
               has_text("cudaError_t gemm("));
  }
  CHECK_THAT(sandbox.output({"explain", "gemm.kern", "--device", "cuda:sm_90", "--space", "kopt"}),
             has_text("cuda:generic, sm_90, cold") && has_text("local.i") && has_text("group.k"));

  const Finished threaded =
      sandbox.run({"emit", "gemm.kern", "--heuristic", "--threads", "4", "-o", "gemm.cu"});
  CHECK(threaded.status == 0);
  CHECK_THAT(threaded.err, has_text("--threads applies only to a CPU"));
}

TEST_CASE("an OpenCL file's launches never overwrite the kernel") {
  const Sandbox sandbox;
  const std::string kernel = sandbox.output({"explain", "gemm.kern", "--json"});
  sandbox.write("gemm.json", kernel);
  const Finished finished = sandbox.run({"emit", "gemm.json", "--heuristic", "-o", "gemm.cl"});
  CHECK(finished.status == 2);
  CHECK_THAT(finished.err, has_text("overwrite the input gemm.json"));
  CHECK(sandbox.run({"emit", "gemm.kern", "--heuristic", "-o", "gemm.cl"}).status == 2);
  CHECK(read_text(sandbox.file("gemm.json")) == kernel);
}

TEST_CASE("a kernel is tuned on OpenCL and emitted with its launches") {
  Sandbox sandbox;
  sandbox.environment.erase("OCL_ICD_VENDORS");
  const Json tuned = result(
      sandbox, {"tune", "gemm.kern", "--device", "opencl", "--space", "kopt", "--trials", "2"});
  CHECK(tuned.at("target").at("kind") == "opencl");
  CHECK(tuned.at("trials") == 2);

  sandbox.output({"emit", "gemm.kern", "-o", "out.cl"});
  const Json file = Json::parse(read_text(sandbox.file("out.json")));
  REQUIRE(file.at("buffers").size() == 4);
  CHECK(file.at("buffers").at(2).at("bytes") == 6 * 24 * 4);
  CHECK(file.at("buffers").at(3).at("bytes") == file.at("scratch_bytes"));
  const Json& launch = file.at("launches").at(0);
  CHECK_THAT(read_text(sandbox.file("out.cl")),
             has_text(launch.at("function").get<std::string>() + "("));
  CHECK(launch.at("global_size").get<int>() % launch.at("local_size").get<int>() == 0);
  CHECK(launch.at("arguments") == Json{0, 1, 2, 3});
}

TEST_CASE("a CUDA driver that cannot be used is reported before another device is tuned") {
  CudaSandbox sandbox;
  sandbox.environment["KERNTUNE_NVRTC"] = sandbox.file("absent.so");
  const Finished finished = sandbox.run({"tune", "gemm.kern", "--trials", "1"});
  CHECK(finished.status == 0);
  CHECK_THAT(finished.err, has_text("warning: cuda: ") && has_text("target: cpu:"));
}

TEST_CASE("a CUDA device is the default, and TF32 is a target of its own") {
  const CudaSandbox sandbox;
  const Json tuned = result(sandbox, {"tune", "gemm.kern", "--trials", "1"});
  CHECK(sandbox.cuda.wakes() == 1);
  CHECK(tuned.at("target").at("isa") == "sm_90");
  CHECK(tuned.at("target").at("cache") == "cold");
  CHECK(tuned.at("target").at("tf32") == false);
  for (const char* device : {"cuda:1", "cuda:sm_90", "cuda:double"}) {
    CHECK(result(sandbox, {"lookup", "gemm.kern", "--device", device}).at("cached") == true);
  }
  CHECK(sandbox.run({"lookup", "gemm.kern", "--tf32"}).status == 3);
  CHECK(sandbox.run({"lookup", "gemm.kern", "--device", "cpu"}).status == 3);
  CHECK_THAT(sandbox.run({"lookup", "gemm.kern", "--device", "cuda:2"}).err,
             has_text("cuda:1 is Test double"));
}

TEST_CASE("an idle worker leaves a GPU in exclusive-process mode to others") {
  CudaSandbox farm({.exclusive = true});
  const Daemon daemon(farm);
  const Process worker(farm, {"worker", "--device", "cuda"});
  farm.output({"tune", "gemm.kern", "--device", "cuda", "--trials", "1"});
  farm.environment.erase("KERNTUNE_SERVER");
  CHECK(result(farm, {"tune", "gemm.kern", "--trials", "1"}).at("trials") == 1);
  CHECK(farm.cuda.wakes() == 1);
}

TEST_CASE("doctor does not blame the driver for a wrong result") {
  CudaSandbox sandbox;
  const std::string skewed = sandbox.write("skewed.c", "float logf(float x) { return x; }");
  REQUIRE(Process(sandbox, {"-shared", "-fPIC", "-fno-builtin", skewed, "-o", "skewed.so"},
                  "/usr/bin/cc")
              .wait()
              .status == 0);
  sandbox.environment["KERNTUNE_RUNNER"] =
      sandbox.write("runner", "#!/bin/sh\nLD_PRELOAD=" + sandbox.file("skewed.so") +
                                  " ASAN_OPTIONS=verify_asan_link_order=0 exec " KERNTUNE_BIN_DIR
                                  "/kerntune-runner\n");
  std::filesystem::permissions(sandbox.file("runner"), std::filesystem::perms::owner_all);
  const Finished finished = sandbox.run({"doctor", "--device", "cuda:0"});
  CHECK(finished.status == 1);
  CHECK_THAT(finished.out, has_text("wrong_result") && !has_text("Install"));
}

TEST_CASE("one worker offers each GPU, and its results are read where there is none") {
  CudaSandbox farm;
  const Daemon daemon(farm);
  Process worker(farm, {"worker", "--device", "cuda"});
  REQUIRE(eventually([&] { return json_lines(farm.output({"devices", "--json"})).size() == 2; }));
  const Json tuned =
      result(farm, {"tune", "gemm.kern", "--device", "cuda:1", "--tf32", "--trials", "1"});
  CHECK(tuned.at("target").at("tf32") == true);
  worker.signal(SIGTERM);
  CHECK(worker.wait().status == 0);

  Sandbox laptop;
  laptop.environment["KERNTUNE_SERVER"] = daemon.address;
  CHECK(laptop.run({"emit", "gemm.kern", "-o", "gemm.cu"}).status == 3);
  laptop.output({"emit", "gemm.kern", "--tf32", "-o", "gemm.cu"});
  CHECK_THAT(read_text(laptop.file("gemm.cu")),
             has_text("cudaError_t gemm(") && has_text("cudaLaunchKernel("));
}

}  // namespace
}  // namespace kerntune::testing
