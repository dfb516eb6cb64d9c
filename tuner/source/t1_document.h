// What the parts of the T1 reader share: fields, and errors that give their places.
#pragma once

#include <filesystem>
#include <initializer_list>

#include "tuner/kernel/syntax/json.h"
#include "tuner/source/t1.h"

namespace kerntune {

inline constexpr std::array<std::string_view, 4> kMemoryNames{"Scalar", "Vector", "Local",
                                                              "Symbol"};
inline constexpr std::array<std::string_view, 3> kAccessNames{"ReadOnly", "WriteOnly", "ReadWrite"};
inline constexpr std::array<std::string_view, 4> kFillNames{"Constant", "Random", "Generator",
                                                            "BinaryRaw"};

class T1Document {
 public:
  T1Document(std::string_view bytes, const std::string& path, const T1Files& files);

  const JsonValue& root() const { return root_; }
  const T1Files& files() const { return files_; }
  python::Steps& steps() { return steps_; }
  // Where a path in the file leads.
  std::filesystem::path resolved(const std::string& path) const { return folder_ / path; }

  [[noreturn]] void fail(const JsonValue& at, std::string_view cause) const;
  // Gives an error of `read` the value's place, unless it has one in another file.
  template <typename Read>
  auto at(const JsonValue& value, const Read& read) const -> decltype(read()) {
    try {
      return read();
    } catch (const InputError& error) {
      if (has_place(error.what())) throw;
      fail(value, error.what());
    }
  }

  // Null if the object lacks it, or it is null. Other tools add fields of their own, so an unknown
  // one is an error only if it is this one misspelt.
  const JsonValue* find(const JsonValue& object, std::string_view key) const;
  const JsonValue& get(const JsonValue& object, std::string_view key) const;
  std::span<const JsonValue> list(const JsonValue& object, std::string_view key) const;

  std::string text(const JsonValue& value) const;
  // A position in `names`, in any case.
  size_t choice(const JsonValue& value, std::span<const std::string_view> names) const;
  // These take a number, a bool, a list of those, or an expression in quotes.
  std::string code(const JsonValue& value) const;
  python::Expression expression(const JsonValue& value, const python::Names& names);
  python::Object constant(const JsonValue& value, const python::Names& names = {});
  int64_t integer(const JsonValue& value, int64_t low, int64_t high,
                  const python::Names& names = {});
  double amount(const JsonValue& value);  // Finite, and not negative.

 private:
  SourceText source_;
  JsonValue root_;
  std::filesystem::path folder_;
  const T1Files& files_;
  python::Steps steps_{kStepsOfAFile};
};

// Each reads one part of the file into the kernel, in this order. `names` are for expressions.
void read_space(T1Document& document, SourceKernel& kernel);
void read_sources(T1Document& document, const SizeOverrides& sizes, SourceKernel& kernel);
void read_arguments(T1Document& document, const python::Names& names, SourceKernel& kernel);
// For T1Notes::warnings. Throws InputError for a field that is in the wrong object.
std::vector<std::string> likely_mistakes(const T1Document& document, const SourceKernel& kernel);

}  // namespace kerntune
