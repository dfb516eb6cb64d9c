#include "db/columns.h"

#include <fmt/format.h>

#include <array>

namespace kerntune {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GridAxis, blocks, threads, scalar, per_block)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(GpuLaunch, function, blocks, threads, shared_bytes,
                                                grid, prepares)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Program, launches, prepared_bytes, scalars, tiles)

std::string calls_column(const Program& program) {
  const bool is_plain = program.prepared_bytes == 0 && program.scalars.empty();
  return (is_plain ? nlohmann::json(program.launches) : nlohmann::json(program)).dump();
}
Program program_from_columns(std::string source, int64_t scratch_bytes, const std::string& calls) {
  Program program = calls.starts_with('{')
                        ? from_column<Program>(calls)
                        : Program{.launches = from_column<std::vector<GpuLaunch>>(calls)};
  program.source = std::move(source);
  program.scratch_bytes = scratch_bytes;
  return program;
}

std::string search_text_of(std::string_view kernel_row) {
  return fmt::format("lower({0}.name) || ',' || trim({0}.extents, '[]') || ','", kernel_row);
}

std::string schedule_is_damaged() {
  return fmt::format("ifnull(schedule_checksum != {}, 0)", kScheduleChecksum);
}

std::string program_is_damaged() {
  return fmt::format("ifnull(program_checksum != {}, generator >= {})", kProgramChecksum,
                     kOldestTrustedGenerator);
}

std::string_view name_of(SearchEnding ending) {
  constexpr std::array<std::string_view, 3> kNames{"completed", "exhausted", "stopped"};
  return kNames[static_cast<size_t>(ending)];
}

}  // namespace kerntune
