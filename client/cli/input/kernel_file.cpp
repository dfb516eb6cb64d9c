#include "client/cli/input/kernel_file.h"

#include <algorithm>
#include <regex>

#include "client/cli/input/files.h"
#include "proto/kernel_json.h"
#include "tuner/base/text.h"
#include "tuner/kernel/syntax/lexer.h"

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

}  // namespace

KernelFile::KernelFile(const std::string& path, const std::vector<std::string>& wanted)
    : path_(path) {
  const auto is_wanted = [&](const std::string& name) {
    return wanted.empty() || std::ranges::find(wanted, name) != wanted.end();
  };
  const std::string bytes = read_input(path);
  const SourceText source(bytes, path);
  const size_t first = source.text().find_first_not_of(" \t\n");
  if (first == std::string::npos) source.fail(0, "the file is empty");
  json_ = holds_json(path, source);
  if (json_) {
    if (is_manifest(source)) {
      source.fail(first, "this is a manifest; warm, verify, lookup and report take one, by itself");
    }
    for (Kernel& kernel : kernels_from_json(bytes, path)) {
      if (is_wanted(kernel.name)) {
        fixed_.push_back(std::move(kernel));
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

const std::vector<Kernel>& KernelFile::kernels(const SizeOverrides& sizes) {
  if (text_.empty()) return fixed_;
  const auto known = parsed_.find(sizes);
  if (known != parsed_.end()) return known->second;
  return parsed_.emplace(sizes, parse_kernels(text_, path_, sizes)).first->second;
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
  return json.text().find("files") != std::string::npos &&
         std::regex_search(json.text(), kFilesField);
}

}  // namespace kerntune::cli
