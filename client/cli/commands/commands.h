// The commands. Each prints its results to standard output and all else to standard error, and
// returns its exit status. A failure that leaves nothing to print is thrown.
#pragma once

#include "client/cli/arguments/options.h"

namespace kerntune::cli {

inline constexpr int kExitDone = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitNotCached = 3;
// Plus the signal's number, as shells report it.
inline constexpr int kExitInterrupted = 128;

int run_tune(const Options& options);
int run_watch(const Options& options);
int run_verify(const Options& options);
int run_warm(const Options& options);
int run_lookup(const Options& options);
int run_emit(const Options& options);
int run_explain(const Options& options);
int run_report(const Options& options);
int run_replay(const Options& options);
int run_serve(const Options& options);
int run_worker(const Options& options);
int run_devices(const Options& options);
int run_status(const Options& options);
int run_cancel(const Options& options);
int run_token_create(const Options& options);
int run_token_list(const Options& options);
int run_token_revoke(const Options& options);
int run_db_export(const Options& options);
int run_db_import(const Options& options);
int run_db_backup(const Options& options);
int run_db_prune(const Options& options);
int run_db_unban(const Options& options);
int run_doctor(const Options& options);
int run_completion(const Options& options);

}  // namespace kerntune::cli
