// Reads the texts that a T1 file names: the kernel, all that it includes, and a formula.
#include <fmt/format.h>
#include <utf8.h>

#include <algorithm>
#include <sstream>

#include "tuner/base/text.h"
#include "tuner/kernel/limits.h"
#include "tuner/source/t1_document.h"

namespace kerntune {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxIncludes = 1000;
constexpr size_t kMaxSourceBytes = 8 << 20;
constexpr std::string_view kFileNameCharacters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";

// Where the name of an included file stands in a line, with its quotes. Empty for any other line.
std::string_view included_in(std::string_view line) {
  for (const std::string_view word : {"#", "include"}) {
    line = trimmed(line);
    if (!line.starts_with(word)) return {};
    line.remove_prefix(word.size());
  }
  line = trimmed(line);
  if (!line.starts_with('"') && !line.starts_with('<')) return {};
  const size_t end = line.find(line[0] == '<' ? '>' : '"', 1);
  return end == std::string_view::npos ? std::string_view() : line.substr(0, end + 1);
}

// Gathers a kernel's own headers. Each gets a name without a folder, so that the kernel is the same
// wherever it lies, and a worker writes nothing outside one folder. Any other include is left to
// the worker's compiler.
class Gatherer {
 public:
  Gatherer(const T1Files& files, std::vector<fs::path> folders)
      : files_(files), folders_(std::move(folders)) {}

  // Empty if there is no such file.
  std::optional<std::string> read(const fs::path& path) {
    const std::optional<std::string> bytes = files_.read ? files_.read(path) : std::nullopt;
    if (!bytes) return std::nullopt;
    bytes_ += bytes->size();
    if (bytes_ > kMaxSourceBytes || names_.size() > kMaxIncludes) {
      throw InputError(
          fmt::format("the source and its includes pass the limit of {} MiB or {} files",
                      kMaxSourceBytes >> 20, kMaxIncludes));
    }
    return utf8::replace_invalid(SourceText(*bytes, path.string()).text());
  }

  void gather(const fs::path& path, const std::string& text, SourceKernel& kernel) {
    kernel.source = renamed(path, text);
    while (!waiting_.empty()) {
      const auto [header, own] = std::move(waiting_.back());
      waiting_.pop_back();
      kernel.includes[names_.at(header)] = renamed(header, own);
    }
  }

 private:
  std::string renamed(const fs::path& path, const std::string& text) {
    std::istringstream lines(text);
    std::string result;
    for (std::string line; std::getline(lines, line); result += line + '\n') {
      const std::string_view quoted = included_in(line);
      if (const std::string* name = quoted.empty() ? nullptr : name_for(path, quoted)) {
        line.replace(quoted.data() - line.data(), quoted.size(), '"' + *name + '"');
      }
    }
    return std::string(trimmed(result));
  }

  const std::string* name_for(const fs::path& from, std::string_view quoted) {
    const fs::path wanted(quoted.substr(1, quoted.size() - 2));
    if (wanted.is_absolute()) return nullptr;
    std::vector<fs::path> folders = folders_;
    if (quoted[0] == '"') folders.insert(folders.begin(), from.parent_path());
    for (const fs::path& folder : folders) {
      const fs::path path = (folder / wanted).lexically_normal();
      if (const auto known = names_.find(path); known != names_.end()) return &known->second;
      std::optional<std::string> text = read(path);
      if (!text) continue;
      std::string name = path.filename().string().substr(0, kMaxNameLength / 2);
      std::erase_if(name, [](char c) { return kFileNameCharacters.find(c) == std::string::npos; });
      waiting_.emplace_back(path, std::move(*text));
      return &names_.emplace(path, fmt::format("{}_{}", names_.size() + 1, name)).first->second;
    }
    return nullptr;
  }

  const T1Files& files_;
  std::vector<fs::path> folders_;
  std::map<fs::path, std::string> names_;
  std::vector<std::pair<fs::path, std::string>> waiting_;
  size_t bytes_ = 0;
};

// People write "-O3 -Iinc" as one option. A folder or a macro's value may have spaces.
void add_words(const std::string& option, std::vector<std::string>& words) {
  for (size_t at = 0, end = 0; (at = option.find_first_not_of(" \t", end)) != std::string::npos;) {
    const bool has_spaces = option.compare(at, 2, "-I") == 0 || option.compare(at, 2, "-D") == 0 ||
                            (!words.empty() && words.back() == "-I");
    end = option.find_first_of(" \t", at);
    while (has_spaces && end != std::string::npos &&
           (option.compare(end + 1, 1, "-") != 0 || option.compare(end + 1, 2, "- ") == 0)) {
      end = option.find_first_of(" \t", end + 1);
    }
    words.emplace_back(trimmed(option.substr(at, end - at)));
  }
}

bool is_system_folder(const std::string& folder) {
  constexpr std::array<std::string_view, 4> kFolders{"/usr/include", "/usr/lib",
                                                     "/usr/local/include", "/usr/local/cuda"};
  return std::ranges::any_of(kFolders,
                             [&](std::string_view start) { return folder.starts_with(start); });
}

// Takes the folders of `-I` out of the options, but for the system's, which a worker has too.
std::vector<fs::path> read_options(T1Document& document, const JsonValue& specification,
                                   std::vector<std::string>& options) {
  std::vector<std::string> words;
  for (const JsonValue& option : document.list(specification, "CompilerOptions"))
    add_words(document.text(option), words);
  std::vector<fs::path> folders;
  for (size_t i = 0; i < words.size(); ++i) {
    if (!words[i].starts_with("-I")) {
      options.push_back(words[i]);
      continue;
    }
    const std::string folder(words[i] == "-I" && i + 1 < words.size()
                                 ? words[++i]
                                 : trimmed(std::string_view(words[i]).substr(2)));
    is_system_folder(folder) ? options.push_back("-I" + folder)
                             : folders.push_back(document.resolved(folder));
  }
  return folders;
}

std::map<std::string, std::string> held_files(T1Document& document,
                                              const JsonValue& specification) {
  std::map<std::string, std::string> files;
  const JsonValue* held = document.find(specification, "Files");
  if (held == nullptr) return files;
  if (held->kind != JsonValue::Kind::object || held->items.size() > kMaxIncludes + 3) {
    document.fail(*held,
                  fmt::format("'Files' is an object from up to {} names to texts", kMaxIncludes));
  }
  for (const JsonValue& file : held->items) {
    if (file.key.empty() || file.key[0] == '.' || file.key.size() > kMaxNameLength ||
        file.key.find_first_not_of(kFileNameCharacters) != std::string::npos) {
      document.fail(file, "a name in 'Files' has only letters, digits, '_', '-' and inner dots");
    }
    files[file.key] = document.text(file);
  }
  return files;
}

}  // namespace

void read_sources(T1Document& document, const SizeOverrides& sizes, SourceKernel& kernel) {
  const JsonValue& specification = document.get(document.root(), "KernelSpecification");
  Gatherer gatherer(document.files(), read_options(document, specification, kernel.options));
  kernel.includes = held_files(document, specification);
  // Kernel Tuner also looks in the folder above.
  const auto find_file = [&](const JsonValue& name) -> std::pair<fs::path, std::string> {
    if (auto held = kernel.includes.extract(document.text(name))) return {"", held.mapped()};
    for (const fs::path& path :
         {document.resolved(name.text), document.resolved("../" + name.text)}) {
      if (auto text = document.at(name, [&] { return gatherer.read(path); })) return {path, *text};
    }
    document.fail(name, fmt::format("there is no file {}; names are relative to the T1 file",
                                    document.resolved(name.text).string()));
  };

  if (const JsonValue* name = document.find(specification, "ReferenceFormula")) {
    const auto [path, text] = find_file(*name);
    std::vector<Kernel> formulas =
        parse_kernels(text, path.empty() ? name->text : path.string(), sizes);
    if (formulas.size() != 1) document.fail(*name, "this file must hold one kernel");
    kernel.formula = std::move(formulas.front());
  }
  const JsonValue& name = document.get(specification, "KernelFile");
  const std::pair<fs::path, std::string> main = find_file(name);
  kernel.source = main.second;
  if (!main.first.empty())
    document.at(name, [&] { gatherer.gather(main.first, main.second, kernel); });
  if (kernel.source.empty()) document.fail(name, "this file is empty");
}

}  // namespace kerntune
