#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "db/sqlite.h"

namespace kerntune {

// The rows of `trials`, `searches`, `winners` or `deposed` that meet all of these.
struct RowFilter {
  int64_t created_before = std::numeric_limits<int64_t>::max();
  int generator_below = std::numeric_limits<int>::max();
  std::optional<std::vector<int64_t>> target_ids{};
  // Spares this generator's trials that gave a wrong result, which bar their schedules for good.
  bool spare_wrong_results = false;
};

int64_t count_rows(Connection& connection, std::string_view table, const RowFilter& filter);
// Works in short transactions with pauses between, so other writers get their turns and the log
// needs little disk. Returns the number of rows.
int64_t erase_rows(Connection& connection, std::string_view table, const RowFilter& filter);

// Removes the kernels and targets that have no results. It does nothing while another connection
// is open, because a running job counts on its own.
void erase_unused_subjects(Connection connection);

// Cuts free pages off the file, in short steps too.
void shrink_file(Connection& connection);
int64_t database_bytes(Connection& connection);

}  // namespace kerntune
