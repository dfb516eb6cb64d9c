// Any text is refused with an InputError and leaves no database, or gives one whose own export adds
// nothing to it.
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "server/cache/export_import.h"
#include "tests/support/temp_dir.h"
#include "tuner/base/error.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace kerntune;
  static const testing::TempDir folder;
  const std::string db = folder.file("cache.db");
  std::istringstream input(std::string(data, size));
  try {
    import_results(db, input, "input");
  } catch (const InputError&) {
    if (std::filesystem::exists(db)) std::abort();
    return 0;
  }
  std::stringstream again;
  export_results(db, again, {.trials = true});
  if (import_results(db, again, "again").added != ResultCounts{}) std::abort();
  std::filesystem::remove(db);
  return 0;
}
