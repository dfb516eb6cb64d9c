#include "client/cli/input/kernel_file.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <regex>

#include "client/cli/input/files.h"
#include "proto/kernel_json.h"
#include "tuner/base/hash.h"
#include "tuner/base/text.h"
#include "tuner/kernel/syntax/lexer.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/source.h"

namespace kerntune::cli {
namespace {

struct Span {
  std::string name;
  size_t begin = 0;
  size_t end = 0;
};

// Each kernel runs from its keyword to that of the next.
std::vector<Span> kernel_spans(const SourceText& source) {
  std::vector<Span> spans;
  for (Lexer lexer(source); lexer.peek().kind != TokenKind::file_end;) {
    const Token token = lexer.take();
    if (token.text != "kernel" || lexer.peek().kind != TokenKind::name) continue;
    if (!spans.empty()) spans.back().end = token.offset;
    spans.push_back({std::string(lexer.peek().text), token.offset, source.text().size()});
  }
  return spans;
}

bool has_source_suffix(const std::string& path) {
  constexpr std::array kSuffixes{".cu", ".cuh", ".cl", ".c", ".cc", ".cpp", ".hip"};
  return std::ranges::any_of(kSuffixes,
                             [&](const char* suffix) { return has_suffix(path, suffix); });
}

}  // namespace

KernelFile::KernelFile(const std::string& path, const std::vector<std::string>& wanted)
    : path_(path) {
  const auto is_wanted = [&](const std::string& name) {
    return wanted.empty() || std::ranges::find(wanted, name) != wanted.end();
  };
  if (has_suffix(path, ".onnx")) {
    throw InputError(path +
                     " is an ONNX model; run it through tinygrad's OnnxRunner and the plug-in, as "
                     "in docs/tinygrad.md");
  }
  const std::string bytes = read_input(path);
  const SourceText source(bytes, path);
  const size_t first = source.text().find_first_not_of(" \t\n");
  if (first == std::string::npos) source.fail(0, "the file is empty");
  if (has_source_suffix(path) && source.text().find("void") != std::string::npos) {
    throw InputError(path +
                     " is source; give a T1 file that names it, with its parameters and "
                     "arguments, or call kerntune.tune_kernel from Python");
  }
  if (holds_json(path, source) && is_t1(source.text())) {
    format_ = Format::t1;
    text_ = source.text();
    if (wanted.empty() || is_wanted(kernels({})[0]->name())) return;
    other_names_.push_back(kernels({})[0]->name());
    text_.clear();
    return;
  }
  if (holds_json(path, source)) {
    format_ = Format::json;
    if (is_manifest(source)) {
      source.fail(first,
                  "this is a manifest; warm, verify, lookup, emit and report take one, by itself");
    }
    for (Kernel& kernel : kernels_from_json(bytes, path)) {
      if (is_wanted(kernel.name)) {
        fixed_.emplace_back(std::move(kernel));
      } else {
        other_names_.push_back(kernel.name);
      }
    }
    return;
  }

  text_ = source.text();
  if (wanted.empty()) return;
  const std::vector<Span> spans = kernel_spans(source);
  for (const Span& span : spans) {
    if (is_wanted(span.name)) continue;
    other_names_.push_back(span.name);
    // Line breaks stay, so that errors keep their positions.
    std::replace_if(
        text_.begin() + span.begin, text_.begin() + span.end, [](char c) { return c != '\n'; },
        ' ');
  }
  if (!spans.empty() && other_names_.size() == spans.size()) text_.clear();
}

Tunable KernelFile::read_problem(const SizeOverrides& sizes) {
  const auto is_there = [](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored);
  };
  const auto read = [&](const std::string& path) {
    return is_there(path) ? std::optional(read_input(path)) : std::nullopt;
  };
  const auto measure = [&](const std::string& path) -> std::optional<DataFile> {
    if (!is_there(path)) return std::nullopt;
    DataFile& file = measured_[path];
    if (file.hash.empty()) {
      const int64_t bytes = open_input(path).seekg(0, std::ios::end).tellg();
      file = {sha256_of_file(path), bytes};
      data_[file.hash] = path;
    }
    return file;
  };
  T1Problem problem = read_t1(text_, path_, {read, measure}, sizes);
  Tunable kernel = tunable_of(std::move(problem.kernel));
  notes_[kernel->key()] = problem.notes;
  return kernel;
}

const std::vector<Tunable>& KernelFile::kernels(const SizeOverrides& sizes) {
  if (text_.empty()) return fixed_;
  const auto known = parsed_.find(sizes);
  if (known != parsed_.end()) return known->second;
  std::vector<Tunable> read = format_ == Format::t1
                                  ? std::vector{read_problem(sizes)}
                                  : tunables_of(parse_kernels(text_, path_, sizes));
  return parsed_.emplace(sizes, std::move(read)).first->second;
}

// The contents decide too, because a pipe has no extension.
bool holds_json(const std::string& path, const SourceText& source) {
  const size_t first = source.text().find_first_not_of(" \t\n");
  return has_suffix(path, ".json") || (first != std::string::npos && (source.text()[first] == '{' ||
                                                                      source.text()[first] == '['));
}

bool is_manifest(const SourceText& json) {
  static const std::regex kFilesField(R"(" {0,9}files {0,9}"\s{0,99}:)");
  // A plain search spares a large file of kernels the slow one.
  return json.text().find("files") != std::string::npos && !is_t1(json.text()) &&
         std::regex_search(json.text(), kFilesField);
}

}  // namespace kerntune::cli
