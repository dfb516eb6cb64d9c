// How values that SQLite has no type for are spelled in a column. Each reader throws
// std::invalid_argument for text that no writer gives.
#pragma once

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "db/records.h"

namespace kerntune {

// Older rows have no `features`.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(DeviceLimits, vector_bytes, vector_registers,
                                                l1_bytes, l2_bytes, compute_units, warp_threads,
                                                block_threads, thread_registers, block_registers,
                                                shared_bytes, grid_blocks, features)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Roofline, gflops, gbps)

// Knobs, flags, limits, extents and rooflines are JSON.
template <typename Value>
std::string to_column(const Value& value) {
  return nlohmann::json(value).dump();
}

template <typename Value>
Value from_column(const std::string& text) {
  try {
    return nlohmann::json::parse(text).get<Value>();
  } catch (const nlohmann::json::exception&) {
    throw std::invalid_argument("unexpected JSON");
  }
}

// The column `launches`: their list, or an object that also has the prepared bytes and the scalars.
std::string calls_column(const Program& program);
Program program_from_columns(std::string source, int64_t scratch_bytes, const std::string& calls);

// SQL for a winner's `search_text`, from that row of `kernels`: "gemm,512,64,512,".
std::string search_text_of(std::string_view kernel_row);

// SQL on a row of `winners`. One that was stored before version 3 has no checksums.
inline constexpr std::string_view kScheduleChecksum = "checksum(kernel_key, schedule, config)";
inline constexpr std::string_view kProgramChecksum = "checksum(source, scratch_bytes, launches)";
std::string schedule_is_damaged();
std::string program_is_damaged();
// SQL on a row of `trials`: whether it bans its schedule.
inline constexpr std::string_view kIsFault = "outcome NOT IN ('ok', 'too_slow', 'timeout')";
// The columns that `deposed` shares with `winners`, after the two ids.
inline constexpr std::string_view kDeposedColumns =
    "schedule, config, time_ms, baseline_ms, spread, generator, raced, created";

std::string_view name_of(SearchEnding ending);

// The enumerator, up to `last`, whose name_of() is `text`.
template <typename Enum>
Enum enum_from_column(const std::string& text, Enum last) {
  for (int value = 0; value <= static_cast<int>(last); ++value) {
    if (name_of(static_cast<Enum>(value)) == text) return static_cast<Enum>(value);
  }
  throw std::invalid_argument("unknown name '" + text + "'");
}

}  // namespace kerntune
