// T1, the Auto-Tuning Association's format for tuning problems, as KTT and Kernel Tuner write it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/kernel/syntax/parse.h"
#include "tuner/kernel/syntax/source_text.h"
#include "tuner/source/source_kernel.h"

namespace kerntune {

struct DataFile {
  std::string hash;
  int64_t bytes = 0;
};

// The files that a problem names. Each function gives nothing for a file that is not there, and
// throws InputError for one that cannot be read. Without them, a problem must hold all its files.
struct T1Files {
  std::function<std::optional<std::string>(const std::string& path)> read;
  std::function<std::optional<DataFile>(const std::string& path)> measure;
};

// The limits that a file sets on its search. 0 for none.
struct T1Budget {
  double seconds = 0;
  int64_t trials = 0;
};

// What a file has to say that is no part of its kernel.
struct T1Notes {
  T1Budget budget;
  std::vector<std::string> warnings;  // Of what is allowed, but is likely to be a mistake.
};

struct T1Problem {
  SourceKernel kernel;
  T1Notes notes;
};

// Tells a T1 file from other JSON, even if its syntax is faulty.
bool is_t1(std::string_view json);

// `sizes` replace those of SourceKernel::sizes(). Throws InputError, with the place.
T1Problem read_t1(std::string_view bytes, const std::string& path, const T1Files& files = {},
                  const SizeOverrides& sizes = {});

// A file that holds its sources and names its data by hash. Equal kernels give equal texts.
std::string write_t1(const SourceKernel& kernel);
// The same, less the parameters' values and the conditions.
std::string write_t1_without_space(const SourceKernel& kernel);

}  // namespace kerntune
