#include "tuner/render/library.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuner/base/error.h"
#include "tuner/base/lists.h"
#include "tuner/kernel/syntax/print.h"
#include "tuner/kernel/syntax/ranges.h"
#include "tuner/kernel/vocabulary.h"
#include "tuner/render/c_prelude.h"
#include "tuner/render/cuda_host.h"

namespace kerntune {
namespace {

constexpr int64_t kPreparedAlignment = 256;

// How one kind of library spells its exports.
struct Convention {
  std::string_view linkage{};
  std::string_view status{};  // What a call returns, if that does not depend on its sizes.
  std::string_view stream{};
  std::string_view out_of_range = "1";
  std::string (*launches)(const Program&, bool, std::string_view) = nullptr;
};

Convention convention_of(DeviceKind kind, bool for_driver) {
  if (kind != DeviceKind::cuda) return {};
  if (for_driver) return {"", "int", ", void *stream", "1", driver_launches};
  return {"extern \"C\" ", "cudaError_t", ", cudaStream_t stream", "cudaErrorInvalidValue",
          runtime_launches};
}

std::string with_prefix(std::string_view source, std::string_view prefix) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    const std::string_view start = source.substr(i, 3);
    if ((start != "kt_" && start != "KT_") || (i > 0 && is_name_character(source[i - 1]))) {
      text += source[i];
      continue;
    }
    text.append(start).append(prefix.substr(start.size()));
    i += start.size() - 1;
  }
  return text;
}

struct Function {
  std::string heading;
  std::string body;
};

// The exports of one kernel.
class Exporter {
 public:
  Exporter(std::span<const Export> all, size_t index, DeviceKind kind, bool for_driver)
      : all_(all), index_(index), kind_(kind), calls_(convention_of(kind, for_driver)) {
    CPrelude names;
    for (int i = 0; i < kernel_.argument_count(); ++i) {
      const Tensor& tensor = kernel_.tensors[i];
      pointers_ += fmt::format("{}{} *a{}, ", tensor.role == TensorRole::in ? "const " : "",
                               names.type(stored_as(tensor.type)), i);
      arguments_ += fmt::format("a{}, ", i);
    }
    pointers_ += kernel_.has_constants() ? "void *scratch, void *prepared" : "void *scratch";
    for (const ExportedPart& part : own_.parts) {
      most_scratch_ = std::max(most_scratch_, part.program.scratch_bytes);
      prepared_offsets_.push_back(round_up(prepared_bytes_, kPreparedAlignment));
      prepared_bytes_ = prepared_offsets_.back() + part.program.prepared_bytes;
    }
  }

  std::string source() const {
    std::string text;
    for (size_t i = 0; i < own_.parts.size(); ++i)
      text += with_prefix(part_source(own_.parts[i]), prefix(i));
    if (kind_ == DeviceKind::opencl) return fmt::format("{}\n{}", text, comment());
    text += "\n";
    for (const auto& [name, bytes] : constants())
      text += fmt::format("{}const size_t {} = {};\n", calls_.linkage, name, bytes);
    text += "\n" + comment();
    for (const auto& [heading, body] : functions())
      text += fmt::format("{}{} {{\n{}}}\n", calls_.linkage, heading, body);
    return text;
  }

  std::string declarations() const {
    std::string text;
    for (const auto& [name, bytes] : constants())
      text += fmt::format("extern const size_t {};\n", name);
    text += "\n" + comment();
    for (const auto& [heading, body] : functions()) text += heading + ";\n";
    return text + "\n";
  }

 private:
  bool has_ranges() const { return !kernel_.run_time_sizes.empty(); }
  std::string prefix(size_t part) const { return prefix_of(all_, index_, part); }

  static std::string size_parameters(const Kernel& kernel, std::string_view type) {
    std::string text;
    for (size_t i = 0; i < kernel.run_time_sizes.size(); ++i)
      text += fmt::format(", {} n{}", type, i);
    return text;
  }

  // On a GPU it gains the functions that a CPU's program has.
  std::string part_source(const ExportedPart& part) const {
    if (calls_.launches == nullptr) return part.program.source;
    std::string text = part.cubin.empty() ? part.program.source + "\n#include <stdint.h>\n"
                                          : cubin_definitions(part.program, part.cubin);
    std::string addresses;
    for (int i = 0; i < kernel_.argument_count(); ++i) addresses += fmt::format("&a{}, ", i);
    addresses += kernel_.has_constants() ? "&scratch, &prepared" : "&scratch";
    for (size_t i = 0; i < part.kernel.run_time_sizes.size(); ++i)
      addresses += fmt::format(", &n{}", i);
    for (const bool preparing : {false, true}) {
      if (preparing && !kernel_.has_constants()) break;
      text += fmt::format("\nstatic {} {}({}{}{}) {{\n{}}}\n", calls_.status,
                          preparing ? "kt_prepare" : "kt_kernel", pointers_,
                          size_parameters(part.kernel, "int64_t"), calls_.stream,
                          calls_.launches(part.program, preparing, addresses));
    }
    return text;
  }

  std::string comment() const {
    std::string text = "/*\n";
    for (int i = 0; i < kernel_.argument_count(); ++i) {
      const Tensor& tensor = kernel_.tensors[i];
      text += fmt::format(" * a{} is {}: {}[{}]{}\n", i, tensor.name, name_of(tensor.type),
                          fmt::join(print_shape(kernel_, tensor), ", "),
                          tensor.is_constant ? " constant" : "");
    }
    text += fmt::format(fmt::runtime(dialect_of(kind_).scratch_note), own_.symbol, most_scratch_);
    if (kernel_.has_constants()) {
      text +=
          " * prepared is aligned as scratch is. The prepare step fills it once, and reads only "
          "the\n"
          " * constant tensors.\n";
    }
    for (size_t i = 0; const auto& [name, range, likely] : kernel_.run_time_sizes)
      text += fmt::format(" * n{} is {}, from {} to {}.\n", i++, name, range.low, range.high);
    if (has_ranges() && kind_ != DeviceKind::opencl) {
      text +=
          " * A call with a size outside its range touches nothing, and returns 1. Success is 0.\n";
      if (kernel_.has_constants()) {
        text += fmt::format(
            " * {0}_prepare serves all sizes, and needs {0}_most_scratch_bytes of scratch.\n"
            " * {0}_prepare_for does just the share that a call with these sizes needs.\n",
            own_.symbol);
      }
    }
    return text + " */\n";
  }

  std::vector<std::pair<std::string, int64_t>> constants() const {
    std::vector<std::pair<std::string, int64_t>> all{
        {own_.symbol + (has_ranges() ? "_most_scratch_bytes" : "_scratch_bytes"), most_scratch_}};
    if (kernel_.has_constants()) all.emplace_back(own_.symbol + "_prepared_bytes", prepared_bytes_);
    return all;
  }

  // With the caller's sizes, or else with any that the part takes.
  std::string call(size_t part, std::string_view function, bool has_sizes) const {
    std::string text = fmt::format("{}{}({}scratch", prefix(part), function, arguments_);
    if (kernel_.has_constants())
      text += part == 0 ? ", prepared"
                        : fmt::format(", (char *)prepared + {}", prepared_offsets_[part]);
    for (const RunTimeSize& size : own_.parts[part].kernel.run_time_sizes) {
      const auto& all = kernel_.run_time_sizes;
      text += has_sizes
                  ? fmt::format(", n{}",
                                std::ranges::find(all, size.name, &RunTimeSize::name) - all.begin())
                  : fmt::format(", {}", size.range.low);
    }
    return text + (calls_.stream.empty() ? ")" : ", stream)");
  }

  // A body that does one thing for the first part that holds the sizes.
  std::string choice(const std::function<std::string(size_t)>& action,
                     std::string_view otherwise) const {
    std::string text;
    for (size_t part = 0; part < own_.parts.size(); ++part) {
      std::vector<std::string> tests;
      for (const Interval range : ranges_in(kernel_, own_.parts[part].kernel))
        tests.push_back(
            fmt::format("{0} <= n{1} && n{1} <= {2}", range.low, tests.size(), range.high));
      text += fmt::format("  if ({}) {}\n", fmt::join(tests, " && "), action(part));
    }
    return text + fmt::format("  return {};\n", otherwise);
  }

  std::vector<Function> functions() const {
    const bool fails = !calls_.status.empty();
    const std::string sizes = size_parameters(kernel_, "int64_t");
    const auto entry = [&](std::string_view suffix, std::string_view function) -> Function {
      const std::string heading = fmt::format("{} {}{}({}{}{})",
                                              fails          ? calls_.status
                                              : has_ranges() ? "int"
                                                             : "void",
                                              own_.symbol, suffix, pointers_, sizes, calls_.stream);
      if (!has_ranges())
        return {heading, fmt::format("  {}{};\n", fails ? "return " : "", call(0, function, true))};
      const auto run = [&](size_t part) {
        return fmt::format(fmt::runtime(fails ? "return {};" : "{{ {}; return 0; }}"),
                           call(part, function, true));
      };
      return {heading, choice(run, calls_.out_of_range)};
    };
    std::vector<Function> all{entry("", "kernel")};
    if (kernel_.has_constants())
      all.push_back(entry(has_ranges() ? "_prepare_for" : "_prepare", "prepare"));
    if (!has_ranges()) return all;
    const auto scratch = [&](size_t part) {
      return fmt::format("return {};", own_.parts[part].program.scratch_bytes);
    };
    all.push_back({fmt::format("size_t {}_scratch_bytes({})", own_.symbol, sizes.substr(2)),
                   choice(scratch, "0")});
    if (!kernel_.has_constants()) return all;
    std::string steps = fails ? fmt::format("  {0} error = ({0})0;\n", calls_.status) : "";
    for (size_t part = 0; part < own_.parts.size(); ++part)
      steps += fmt::format("  {}{};\n", fails ? "if (!error) error = " : "",
                           call(part, "prepare", false));
    all.push_back({fmt::format("{} {}_prepare({}{})", fails ? calls_.status : "void", own_.symbol,
                               pointers_, calls_.stream),
                   steps + (fails ? "  return error;\n" : "")});
    return all;
  }

  std::span<const Export> all_;
  size_t index_;
  DeviceKind kind_;
  Convention calls_;
  const Export& own_ = all_[index_];
  const Kernel& kernel_ = own_.kernel;
  std::string pointers_;   // As parameters.
  std::string arguments_;  // The tensors, each with a comma after it.
  int64_t most_scratch_ = 0;
  std::vector<int64_t> prepared_offsets_;  // Each part has a share of its own.
  int64_t prepared_bytes_ = 0;
};

}  // namespace

std::string prefix_of(std::span<const Export> exports, size_t kernel, size_t part) {
  if (exports.size() == 1 && exports[0].parts.size() == 1) return "kt_";
  return fmt::format("kt_{}_{}_", kernel, part);
}

std::string export_source(std::span<const Export> exports, DeviceKind kind) {
  check_symbols(exports, kind);
  const bool for_driver = !exports.front().parts.front().cubin.empty();
  std::string text(for_driver ? driver_support() : "");
  for (size_t index = 0; index < exports.size(); ++index)
    text += (index == 0 ? "" : "\n") + Exporter(exports, index, kind, for_driver).source();
  return text;
}

std::string export_header(std::span<const Export> exports, DeviceKind kind, bool for_driver) {
  if (kind == DeviceKind::opencl)
    throw InputError("OpenCL source exports nothing, so it has no --header");
  check_symbols(exports, kind);
  std::string declarations;
  for (size_t index = 0; index < exports.size(); ++index)
    declarations += Exporter(exports, index, kind, for_driver).declarations();
  return fmt::format(
      "/* Generated by kerntune. */\n#pragma once\n\n{}#include <stddef.h>\n#include <stdint.h>\n"
      "\n#ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n{}#ifdef __cplusplus\n}}\n#endif\n",
      kind == DeviceKind::cuda && !for_driver ? "#include <cuda_runtime_api.h>\n" : "",
      declarations);
}

std::string embedded_text(std::string_view text) {
  constexpr size_t kLineLength = 90;
  std::string literal;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i % kLineLength == 0) literal += "\"\n    \"";
    const auto byte = static_cast<uint8_t>(text[i]);
    const bool is_plain = byte >= ' ' && byte <= '~' && byte != '\\' && byte != '?';
    literal += byte == '"' ? "\\\""
               : is_plain  ? std::string(1, text[i])
                           : fmt::format("\\{:03o}", byte);
  }
  return fmt::format(
      "\n/* What kerntune.load_library reads. */\n__attribute__((used)) static const char "
      "kt_contents[] =\n"
      "    \"\\001kerntune contents 1\\002{}\";\n",
      literal);
}

}  // namespace kerntune
