#pragma once

#include <map>
#include <string>
#include <vector>

#include "tuner/kernel/syntax/parse.h"
#include "tuner/kernel/syntax/source_text.h"
#include "tuner/source/t1.h"
#include "tuner/tunable/tunable.h"

namespace kerntune::cli {

// A `.kern` file, or kernels or a T1 problem in JSON, narrowed to some of its kernels. Throws
// InputError. Not thread-safe.
class KernelFile {
 public:
  // With no `wanted` names, every kernel is selected.
  KernelFile(const std::string& path, const std::vector<std::string>& wanted);

  const std::string& path() const { return path_; }
  bool has_fixed_sizes() const { return format_ == Format::json; }
  // The names of the kernels that are not selected.
  const std::vector<std::string>& other_names() const { return other_names_; }

  // The selected kernels. `sizes` need not suit the others. The list lives as long as this object.
  const std::vector<Tunable>& kernels(const SizeOverrides& sizes);
  // As Workload's, for the kernels that have been asked for.
  const std::map<std::string, std::string>& data() const { return data_; }
  const std::map<std::string, T1Notes>& notes() const { return notes_; }

 private:
  enum class Format : uint8_t { kern, json, t1 };

  Tunable read_problem(const SizeOverrides& sizes);

  std::string path_;
  Format format_ = Format::kern;
  std::vector<std::string> other_names_;
  // Empty if nothing is selected, or the sizes are fixed. A `.kern` file's other kernels are
  // blanked.
  std::string text_;
  std::vector<Tunable> fixed_;
  std::map<SizeOverrides, std::vector<Tunable>> parsed_;
  std::map<std::string, std::string> data_;
  std::map<std::string, T1Notes> notes_;
  std::map<std::string, DataFile> measured_;  // By path.
};

// Tells a manifest from kernels in JSON, even if its syntax is faulty.
bool is_manifest(const SourceText& json);
// By its suffix or its first character.
bool holds_json(const std::string& path, const SourceText& source);

}  // namespace kerntune::cli
