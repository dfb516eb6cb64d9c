// Any text is refused with an InputError, or gives a kernel whose own text reads back to its key,
// and whose default has a program or a reason for having none.
#include <cstdlib>

#include "tuner/source/configuration.h"
#include "tuner/source/solver.h"
#include "tuner/source/t1.h"
#include "tuner/tunable/source.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace kerntune;
  const auto read = [](const std::string& path) -> std::optional<std::string> {
    if (path.ends_with(".kern")) return "kernel k {\n size N = 8\n out Y: f32[N]\n Y[i] = 1\n}";
    return path.size() < 40 ? std::optional("#include \"a/b.h\"\nvoid f();") : std::nullopt;
  };
  const auto measure = [](const std::string&) { return DataFile{std::string(64, 'a'), 32}; };
  std::optional<Tunable> kernel;
  try {
    kernel = tunable_of(read_t1({data, size}, "problem.json", {read, measure}).kernel);
  } catch (const InputError&) {
    return 0;
  }
  try {
    if (source_from_text((*kernel)->text())->key() != (*kernel)->key()) std::abort();
  } catch (const InputError& error) {
    // Its own text may be a little deeper or longer.
    if (std::string_view(error.what()).find("limit") == std::string_view::npos) throw;
  }
  try {
    const SourceKernel& source = *(*kernel)->source();
    if (const auto first = Solver(source).after(nullptr, 100'000)) {
      if (parse_configuration(source, configuration_text(source, *first)) != *first) std::abort();
      header_of(source, *first);
      program_of(source, *first, generic_cuda(90));
    }
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
