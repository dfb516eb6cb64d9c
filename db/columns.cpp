#include "db/columns.h"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

namespace kerntune {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceLimits, vector_bytes, vector_registers, l1_bytes, l2_bytes,
                                   compute_units, warp_threads, block_threads, thread_registers,
                                   block_registers, shared_bytes, grid_blocks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GridAxis, blocks, threads, scalar, per_block)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(GpuLaunch, function, blocks, threads, shared_bytes,
                                                grid, prepares)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Program, launches, prepared_bytes, scalars)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Roofline, gflops, gbps)

namespace {

template <typename Value>
Value parse(const std::string& text) {
  try {
    return nlohmann::json::parse(text).get<Value>();
  } catch (const nlohmann::json::exception&) {
    throw std::invalid_argument("unexpected JSON");
  }
}

}  // namespace

std::string to_column(const KnobValues& config) { return nlohmann::json(config).dump(); }
KnobValues config_from_column(const std::string& text) { return parse<KnobValues>(text); }

std::string to_column(const std::vector<std::string>& flags) {
  return nlohmann::json(flags).dump();
}
std::vector<std::string> flags_from_column(const std::string& text) {
  return parse<std::vector<std::string>>(text);
}

std::string to_column(const DeviceLimits& limits) { return nlohmann::json(limits).dump(); }
DeviceLimits limits_from_column(const std::string& text) { return parse<DeviceLimits>(text); }

std::string calls_column(const Program& program) {
  const bool is_plain = program.prepared_bytes == 0 && program.scalars.empty();
  return (is_plain ? nlohmann::json(program.launches) : nlohmann::json(program)).dump();
}
Program program_from_columns(std::string source, int64_t scratch_bytes, const std::string& calls) {
  Program program = calls.starts_with('{')
                        ? parse<Program>(calls)
                        : Program{.launches = parse<std::vector<GpuLaunch>>(calls)};
  program.source = std::move(source);
  program.scratch_bytes = scratch_bytes;
  return program;
}

std::string to_column(const std::vector<int64_t>& extents) {
  return nlohmann::json(extents).dump();
}
std::vector<int64_t> extents_from_column(const std::string& text) {
  return parse<std::vector<int64_t>>(text);
}

std::string to_column(const Roofline& roofline) { return nlohmann::json(roofline).dump(); }
Roofline roofline_from_column(const std::string& text) { return parse<Roofline>(text); }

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
