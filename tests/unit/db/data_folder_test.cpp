#include "db/data_folder.h"

#include "tests/catch.h"
#include "tests/support/temp_dir.h"
#include "tuner/base/hash.h"

namespace kerntune {
namespace {

TEST_CASE("a data file arrives in pieces, from any number of senders, and is checked") {
  const testing::TempDir folder;
  DataFolder data(folder.file("data"), 10);
  const std::string hash = sha256_hex("abcdef");
  CHECK(data.put(hash, 6, 0, "") == 0);
  CHECK(data.put(hash, 6, 0, "abc") == 3);
  CHECK(data.put(hash, 6, 0, "abc") == 3);
  CHECK_THROWS_WITH(data.get(hash, 0, 4), Catch::Contains("lacks"));
  CHECK_THROWS_WITH(data.put(hash, 6, 3, "xyz"), Catch::Contains("does not match"));
  CHECK(data.put(hash, 6, 0, "abcdef") == 6);
  CHECK(data.get(hash, 4, 4) == "ef");
  CHECK_THROWS_WITH(data.get("../data/" + hash, 0, 4), Catch::Contains("SHA-256"));
  CHECK_THROWS_WITH(data.put(hash, 11, 0, ""), Catch::Contains("--max-data"));

  CHECK(data.put(sha256_hex("1234"), 4, 0, "1234") == 4);
  CHECK(data.put(hash, 6, 0, "") == 6);
  CHECK(data.put(sha256_hex("12345"), 5, 0, "12345") == 5);
  CHECK(data.put(hash, 6, 0, "") == 0);
}

}  // namespace
}  // namespace kerntune
