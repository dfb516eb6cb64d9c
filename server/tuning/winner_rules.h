// The rules that decide when a kernel is tuned already, and which result wins. docs/tuning.md
// states them for users.
#pragma once

#include <string>
#include <vector>

#include "db/records.h"

namespace kerntune {

// Whether earlier searches of a space answer a request that grants this much.
bool is_tuned(const std::vector<StoredSearch>& searches, Effort granted);

// Whether the outcome shows that the code is broken, and not merely slow.
bool is_fault(Outcome outcome);
// Such as "crash: SIGSEGV".
std::string cause_of(const Measurement& failure);

// Whether a result that was timed alone takes the stored winner's place.
bool displaces(const Score& unraced, const Winner& winner);

// Whether a winner's time today differs from its stored time by more than a machine drifts.
bool is_far_from(double today_ms, double stored_ms);

// The fastest of scores that were timed in turns, unless it only ties with the schedule that
// defends the title. Null if there are none.
const Score* race_winner(const std::vector<Score>& scores, const std::string& defender);

}  // namespace kerntune
