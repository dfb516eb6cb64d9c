#pragma once

#include <map>
#include <string>
#include <vector>

#include "tuner/kernel/kernel.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/kernel/syntax/source_text.h"

namespace kerntune::cli {

// A `.kern` or `.json` file, narrowed to some of its kernels. Throws InputError. Not thread-safe.
class KernelFile {
 public:
  // With no `wanted` names, every kernel is selected.
  KernelFile(const std::string& path, const std::vector<std::string>& wanted);

  const std::string& path() const { return path_; }
  bool has_fixed_sizes() const { return json_; }
  // The names of the kernels that are not selected.
  const std::vector<std::string>& other_names() const { return other_names_; }

  // The selected kernels. `sizes` need not suit the others. The list lives as long as this object.
  const std::vector<Kernel>& kernels(const SizeOverrides& sizes);

 private:
  std::string path_;
  bool json_ = false;
  std::vector<std::string> other_names_;
  std::string text_;           // Of a `.kern` file with selected kernels; the others are blanked.
  std::vector<Kernel> fixed_;  // Of a `.json` file.
  std::map<SizeOverrides, std::vector<Kernel>> parsed_;
};

// Tells a manifest from kernels in JSON, even if its syntax is faulty.
bool is_manifest(const SourceText& json);
// By its suffix or its first character.
bool holds_json(const std::string& path, const SourceText& source);

}  // namespace kerntune::cli
