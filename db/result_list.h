// Searching and paging through all winners.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "db/sqlite.h"

namespace kerntune {

// A winner's position in the list. Unlike an offset, it costs the same on any page.
struct ResultPlace {
  int64_t created = 0;
  int64_t kernel_id = 0;
  int64_t target_id = 0;
};

struct ResultQuery {
  // Words that must each be part of the kernel's name, in any case, or an axis's extent. Or else
  // the start of its key, with at least 8 digits.
  std::string text{};
  std::string target_key{};           // Empty for any.
  std::optional<ResultPlace> from{};  // It is not listed itself. Empty for the newest.
  bool newer = false;                 // Which way to go from there.
  int count = 50;
};

struct ListedResult {
  ResultPlace place;
  std::string kernel_key;
  std::string definition;  // As a StoredKernel's.
  std::string target_key;
  double time_ms = 0;
  double baseline_ms = 0;
  bool stale = false;
};

struct ResultList {
  std::vector<ListedResult> rows;  // Newest first.
  bool has_newer = false;
  bool has_older = false;
};

// Reads at most one index from end to end. Throws InputError for a text of too many words.
ResultList list_results(Connection& connection, const ResultQuery& query);

}  // namespace kerntune
