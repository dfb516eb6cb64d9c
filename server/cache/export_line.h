// One line of an export, as a value and as JSON. docs/cache.md describes the format.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "db/records.h"

namespace kerntune {

// Raised only for a change that an older reader would misread. It ignores unknown fields.
inline constexpr int kExportVersion = 1;

struct ExportHeader {};

struct ExportEnd {
  int64_t records = 0;  // The lines between the header and this one.
};

template <typename Record>
struct Filed {
  CacheKey key;
  Record record;
};

// A winner's program is neither written nor read.
using ExportLine = std::variant<ExportHeader, StoredTarget, Tunable, Filed<Winner>,
                                Filed<StoredSearch>, Filed<StoredTrial>, ExportEnd>;

// Without a line break.
std::string print_export_line(const ExportLine& line);

// Checks all that one line can show, so all but schedules. Throws InputError with the cause.
ExportLine parse_export_line(std::string_view text);

}  // namespace kerntune
