// A dispatcher on a mock clock, with a fake worker whose results and costs the test scripts.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "proto/messages.h"
#include "server/cache/catalog.h"
#include "server/farm/dispatcher.h"
#include "tests/support/temp_dir.h"
#include "tuner/kernel/key.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/tunable/formula.h"

namespace kerntune::testing {

struct MockClock final : Clock {
  double now() const override { return time; }
  double time = 1000;
};

inline Kernel matmul(int64_t rows = 64) {
  const char* text = R"(kernel matmul {
    size M = 64
    in A: f32[M, 64]
    in B: f32[64, 64]
    out C: f32[M, 64]
    C[i, j] = sum(k < 64: A[i, k] * B[k, j])
  })";
  return parse_kernels(text, "<text>", {{"M", rows}}).at(0);
}

inline Target fake_cpu(const std::string& model = "Fake EPYC", int cores = 2) {
  Target target = generic_cpu("avx2").value();
  target.model = model;
  target.compiler = "gcc 12.2.0";
  target.threads = cores;
  return target;
}

inline Measurement timed(double time_ms) { return {.time_ms = time_ms, .runs = 3}; }

// Everything that a job has sent.
struct Transcript {
  std::vector<KernelResult> results;  // By index, once it has finished.
  std::string notices;
  std::string error;
  bool finished = false;
};

struct Rig {
  static constexpr double kWorkerWait = 10;

  TempDir folder;
  Store store{folder.file("cache.db")};
  MockClock clock;
  std::string log;
  Dispatcher dispatcher{
      store, clock, {.worker_wait_seconds = kWorkerWait}, [this](const LogRecord& record) {
        log += record.message;
      }};
  Transcript transcript;  // Of the last job.
  std::string job;
  Bookmark bookmark;

  PollRequest worker{.worker_id = "w1", .worker_name = "first", .offer = fake_cpu()};
  // `nth` counts distinct programs in the order that they were first seen, so 0 is a baseline.
  std::function<Measurement(int nth, bool race)> measure = [](int nth, bool) {
    return timed(nth == 2 ? 9 : 10 + 0.01 * nth);
  };
  std::function<double(const Kernel&)> setup_seconds = [](const Kernel&) { return 0.0; };
  std::function<double(const Kernel&)> trial_seconds = [](const Kernel&) { return 0.1; };
  std::vector<Batch> batches;
  std::map<std::string, int> programs;
  std::string loaded_kernel;

  void submit(const TuneRequest& request) {
    transcript = {};
    bookmark = {};
    batches.clear();
    job = dispatcher.submit(request);
    collect();
  }

  void collect() {
    if (transcript.finished || job.empty()) return;
    const JobUpdate update = dispatcher.collect(job, bookmark);
    for (const TuneEvent& event : update.events) {
      transcript.notices += event.notice();
      if (event.has_result()) transcript.results.push_back(from_message(event.result()));
    }
    std::ranges::sort(transcript.results, {}, &KernelResult::index);
    transcript.finished = update.finished;
    try {
      if (update.error) std::rethrow_exception(update.error);
    } catch (const Error& error) {
      transcript.error = error.what();
    }
  }

  PollResponse poll(uint64_t active_batch = 0, std::vector<TrialResult> results = {}) {
    PollRequest request = worker;
    request.active_batch = active_batch;
    request.results = std::move(results);
    PollResponse response = dispatcher.poll(request);
    if (response.batch) batches.push_back(*response.batch);
    collect();
    return response;
  }

  // Time passes with no word from any worker.
  void wait(double seconds) {
    for (int step = 0; step < seconds * 2; ++step) {
      clock.time += 0.5;
      dispatcher.tick();
    }
    collect();
  }

  // Time passes with heartbeats. Returns false if the batch was called off.
  bool work_for(double seconds, const Batch& batch) {
    const double end = clock.time + seconds;
    while (clock.time < end) {
      clock.time = std::min(end, clock.time + 0.25);
      if (poll(batch.id).abandon) return false;
    }
    return true;
  }

  // Takes one batch and runs it as the protocol asks. Returns false if there was none.
  bool run_batch() {
    const std::optional<Batch> batch = poll().batch;
    if (!batch) return false;
    const double start = clock.time;
    const std::string key = kernel_key(batch->kernel->formula());
    if (key != loaded_kernel && !work_for(setup_seconds(batch->kernel->formula()), *batch))
      return true;
    loaded_kernel = key;
    std::vector<TrialResult> results;
    for (const Trial& trial : batch->trials) {
      if (!work_for(trial_seconds(batch->kernel->formula()), *batch)) return true;
      const int nth = programs.emplace(trial.program.source, programs.size()).first->second;
      results.push_back({trial.id, measure(nth, batch->race)});
      const bool spent = batch->budget_seconds > 0 && clock.time - start >= batch->budget_seconds;
      if (spent && !batch->race) break;
    }
    if (batch->race && !work_for(start + batch->budget_seconds - clock.time, *batch)) return true;
    poll(batch->id, results);
    return true;
  }

  // Returns the first kernel's result.
  KernelResult finish() {
    while (!transcript.finished && run_batch()) continue;
    if (!transcript.error.empty()) throw Error(transcript.error);
    return transcript.results.at(0);
  }

  KernelResult tune(const TuneRequest& request) {
    submit(request);
    return finish();
  }

  KernelResult lookup(const TargetQuery& query = {}, const Kernel& kernel = matmul()) {
    return look_up({{kernel}, query, true}, dispatcher.live_devices(), store).at(0);
  }

  // The `nth` of the winner's program.
  int served() { return programs.at(lookup().program.value().source); }

  CacheKey key() const { return {kernel_key(matmul()), target_key(worker.offer)}; }
};

}  // namespace kerntune::testing
