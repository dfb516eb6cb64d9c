// The parts that random_kernel_text() builds its statements from.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/base/random.h"

namespace kerntune::random_kernel {

// `pattern` with each `$` replaced by the next part. Unlike a function's arguments, the parts are
// evaluated in order, so one seed gives one kernel with every compiler.
std::string fill(std::string_view pattern, std::initializer_list<std::string> parts);

enum class Kind : uint8_t { real, integer, boolean };

// An integer expression, and the size of the dimension that it indexes. Also an axis.
struct Index {
  std::string text;
  int64_t extent = 1;
  bool may_stray = false;  // Its load needs an `else`.
};
using Indices = std::vector<Index>;

struct Value {
  std::string text;
  double bound = 1;  // Of a float's magnitude.
};

struct Declared {
  std::string name;
  Kind kind = Kind::real;
  std::vector<int64_t> shape;
  double bound = 1;
  bool exact = true;  // Its values do not depend on rounding or on the order of terms.
};

// Draws expressions over the axes in scope, and declares the inputs that they read.
class Expressions {
 public:
  explicit Expressions(Random& random) : random_(random), all_f64_(random.chance(0.12)) {}

  // Whether every float is an f64, so that results may be held to its precision.
  bool all_f64() const { return all_f64_; }
  const std::string& declarations() const { return declarations_; }

  // Brings a new axis into scope. It is shortened if the scope would run too many iterations.
  Index open_axis(int64_t extent);
  Indices& scope() { return scope_; }
  // From 1 to `largest`, favouring what lies beside a vector width.
  int64_t awkward_extent(int64_t largest);

  std::string type_of(Kind kind);
  Declared declare(std::string_view role, Kind kind, const std::string& type,
                   const Indices& indices, std::string_view range = "");
  // Later expressions may read it.
  void offer(const Declared& tensor) { readable_.push_back(tensor); }

  Value read(const Declared& tensor, const Indices& indices);
  Value read_new_input(Kind kind, const Indices& indices);
  // At indices drawn from the scope.
  Value read_somewhere(const Declared& tensor);

  Value real(int depth);
  // A float that every schedule computes to the same bits.
  Value exact_real();
  std::string integer(int depth);
  std::string condition(int depth);
  Value any(Kind kind, int depth);

  // `value` scaled by a power of two, if need be, to a magnitude of at most `bound`.
  static Value limited(const Value& value, double bound);
  // "k < 3, l < 4"
  static std::string ranges(const Indices& axes);

 private:
  int64_t room() const;
  Index new_index(Indices& unused);
  Index index_within(int64_t extent, Indices& unused);
  Value leaf(Kind kind, bool exact);
  Value real_function(int depth);
  Value real_pair(int depth);
  Value reduction(Kind kind, int depth);
  std::string choose(std::initializer_list<const char*> texts) { return random_.pick(texts); }
  std::string number(int64_t low, int64_t high);

  Random& random_;
  bool all_f64_;
  Indices scope_;
  std::vector<Declared> readable_;
  int tensor_count_ = 0;
  std::string declarations_;
};

}  // namespace kerntune::random_kernel
