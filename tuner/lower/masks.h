// What can be told of a mask for many points at once, from bounds on its two sides.
#pragma once

#include <set>

#include "tuner/lower/expr.h"

namespace kerntune {

// A scalar test that is true only if `condition` equals `truth` in every lane, and for all values
// of the `inner` variables. It reads none of those.
Expr holds_throughout(ExprPool& exprs, Expr condition, bool truth, const std::set<Expr>& inner);

// Values of a loop's counter from `begin` up to `end`.
struct Span {
  Expr begin;
  Expr end;
  bool is_exact = true;
};

// The part of `all` outside which the scalar `test` never equals `truth`. If that part is exact,
// the test equals `truth` all through it.
Span span_where(ExprPool& exprs, Expr test, bool truth, Expr counter, const Span& all);

// Whether the expression has lanes or reads one of the variables.
bool varies_with(const ExprPool& exprs, Expr expr, const std::set<Expr>& variables);

}  // namespace kerntune
