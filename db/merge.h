// Results from elsewhere are gathered apart and then merged, so that checking them holds no lock.
#pragma once

#include <string>

#include "db/result_counts.h"
#include "db/store.h"

namespace kerntune {

// An empty store in a nameless file, which vanishes with it.
Store temporary_store();

// The rule for two winners of one kernel and target: one that is not stale wins, then the faster,
// and then the holder.
bool outranks(const Winner& challenger, const Winner& holder);

struct Merged {
  ResultCounts added;
  int64_t banned = 0;  // Winners that were kept among the deposed.
};

// Adds to the database at `path` what it lacks of a temporary store, in one transaction, and
// returns how much that was. A winner must outrank the database's, and its schedule must not be
// known there to give wrong values. New targets count as seen before all others.
Merged merge_into(const std::string& path, Store incoming, double patience_seconds);

}  // namespace kerntune
