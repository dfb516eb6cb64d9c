// A source kernel is a user's own CUDA, OpenCL or C function whose macros are to be tuned. It holds
// all that a measurement depends on, and no path: the text, the parameters and their conditions,
// the launch, and the arguments with what is expected of them. T1 files (t1.h) are its only
// spelling.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tuner/kernel/kernel.h"
#include "tuner/python/expression.h"
#include "tuner/source/element.h"
#include "tuner/target/target.h"

namespace kerntune {

// docs/own-kernels.md states these.
inline constexpr size_t kMaxParameterValues = 100'000;
inline constexpr size_t kMaxConditions = 1000;
inline constexpr int64_t kMaxArrayBytes = int64_t{16} << 30;
inline constexpr int64_t kStepsOfAFile = 20'000'000;
// For a configuration's conditions together, and for each of its other expressions.
inline constexpr int64_t kStepsOfAConfiguration = 100'000;

enum class Language : uint8_t { c, cpp, cuda, opencl };
inline constexpr std::array<std::string_view, 4> kLanguageNames{"C", "C++", "CUDA", "OpenCL"};

struct Parameter {
  std::string name;
  python::Items values;  // Numbers, bools or strings, as listed. No two are spelled alike.
  std::optional<int> preferred{};  // The position of its default.
};

// For each parameter, a position in its values.
using Configuration = std::vector<int>;

// What an argument or an answer holds.
struct Data {
  enum class Fill : uint8_t {
    constant,   // `value` is a number, or a list of them that repeats.
    random,     // Uniform from 0 to `value`.
    generator,  // `value` is in the variable `i`.
    file,
  };
  Fill fill = Fill::constant;
  python::Expression value{};
  uint64_t seed = 0;
  std::string hash{};  // The SHA-256 of a file, by which it travels.
};

struct SourceArgument {
  enum class Memory : uint8_t { scalar, vector, local, symbol };

  std::string name;
  Memory memory = Memory::vector;
  bool is_also_symbol = false;  // Whether a vector is copied to the CUDA symbol of its name, too.
  Element element{};
  int64_t count = 1;                // Of elements.
  python::Expression local_size{};  // For local memory, which holds that many times `count`.
  TensorRole role = TensorRole::in;
  Data data{};
  // How an output is checked against its answer, or else against the default configuration's.
  std::optional<Tolerance> tolerance{};
  std::optional<Data> answer{};

  int64_t bytes() const { return count * element.bytes; }
  bool is_array() const { return memory == Memory::vector || memory == Memory::symbol; }
};

struct Define {
  std::string name;
  python::Expression value;
};

enum class CheckedAgainst : uint8_t { answers, formula, default_configuration };

// Its expressions have the parameters as their variables.
struct SourceKernel {
  Language language = Language::cuda;
  std::string function;  // Parameters in a template's arguments stand for their values.
  std::string source;
  std::map<std::string, std::string> includes;  // By a name without a folder.
  std::vector<std::string> options;             // For the compiler.
  bool returns_time = false;                    // Whether a C++ function times itself, in ms.
  int least_runs = 1;                           // Of each configuration that is timed.

  std::vector<Parameter> parameters;
  std::vector<python::Expression> conditions;
  std::vector<Define> defines;

  std::vector<int64_t> problem_size;
  std::array<python::Expression, 3> blocks;
  std::array<python::Expression, 3> threads;
  python::Expression shared_bytes;

  std::vector<SourceArgument> arguments;
  // If given, its arguments are the arrays, and it supplies their data and what is expected.
  std::optional<Kernel> formula;

  DeviceKind device() const;
  // The function's name without a template's arguments.
  std::string name() const;
  // The formula's, then the problem's as X, Y and Z.
  std::vector<Size> sizes() const;
  CheckedAgainst checked_against() const;
  python::Items values_at(const Configuration& configuration) const;
};

// The problem's sizes, as `--set` names them.
inline constexpr std::array<std::string_view, 3> kAxisNames{"X", "Y", "Z"};

// A value as it stands in a #define.
std::string spelling_of(const python::Object& value);

}  // namespace kerntune
