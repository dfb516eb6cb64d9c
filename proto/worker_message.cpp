#include "proto/worker_message.h"

#include "proto/common_message.h"
#include "proto/kernel_message.h"
#include "tuner/base/error.h"
#include "tuner/base/printable.h"
#include "tuner/kernel/limits.h"

namespace kerntune {
namespace {

void write_batch(const Batch& batch, v1::Batch& message) {
  message.set_id(batch.id);
  *message.mutable_kernel() = to_message(batch.kernel);
  *message.mutable_target() = to_message(batch.target);
  for (const Trial& trial : batch.trials) {
    v1::Trial& added = *message.add_trials();
    added.set_id(trial.id);
    *added.mutable_program() = to_message(trial.program);
  }
  message.set_trial_timeout_seconds(batch.trial_timeout_seconds);
  message.set_budget_seconds(batch.budget_seconds);
  message.set_best_ms(batch.best_ms);
  message.set_race(batch.race);
  message.set_may_skip(batch.may_skip);
  if (batch.reference) *message.mutable_reference() = to_message(*batch.reference);
}

Batch read_batch(const v1::Batch& message) {
  Batch batch{.id = message.id(),
              .kernel = from_message(message.kernel()),
              .target = from_message(message.target()),
              .trial_timeout_seconds = message.trial_timeout_seconds(),
              .budget_seconds = message.budget_seconds(),
              .best_ms = message.best_ms(),
              .race = message.race(),
              .may_skip = message.may_skip()};
  for (const v1::Trial& trial : message.trials()) {
    batch.trials.push_back({trial.id(), from_message(trial.program())});
  }
  if (message.has_reference()) batch.reference = from_message(message.reference());
  return batch;
}

}  // namespace

v1::PollRequest to_message(const PollRequest& request) {
  v1::PollRequest message;
  message.set_worker_id(request.worker_id);
  message.set_worker_name(request.worker_name);
  *message.mutable_offer() = to_message(request.offer);
  message.set_device_index(request.device_index);
  message.set_active_batch(request.active_batch);
  for (const TrialResult& result : request.results) {
    v1::TrialResult& added = *message.add_results();
    added.set_trial_id(result.trial_id);
    *added.mutable_measurement() = to_message(result.measurement);
  }
  if (request.failure) {
    message.mutable_failure()->set_batch_id(request.failure->batch_id);
    message.mutable_failure()->set_message(request.failure->message);
    message.mutable_failure()->set_kernel_only(request.failure->kernel_only);
  }
  message.set_leaving(request.leaving);
  message.set_generator(request.generator);
  return message;
}

PollRequest from_message(const v1::PollRequest& message) {
  if (message.worker_id().empty()) throw InputError("a worker must give its worker_id");
  PollRequest request{.worker_id = printable(message.worker_id()),
                      .worker_name = printable(message.worker_name().substr(0, kMaxNameLength)),
                      .offer = from_message(message.offer()),
                      .device_index = message.device_index(),
                      .active_batch = message.active_batch(),
                      .leaving = message.leaving(),
                      .generator = std::max(message.generator(), 1)};
  for (const v1::TrialResult& result : message.results()) {
    request.results.push_back({result.trial_id(), from_message(result.measurement())});
  }
  if (message.has_failure()) {
    request.failure =
        WorkerFailure{message.failure().batch_id(), shown_message(message.failure().message()),
                      message.failure().kernel_only()};
  }
  return request;
}

v1::PollResponse to_message(const PollResponse& response) {
  v1::PollResponse message;
  if (response.batch) write_batch(*response.batch, *message.mutable_batch());
  message.set_abandon(response.abandon);
  return message;
}

PollResponse from_message(const v1::PollResponse& message) {
  PollResponse response{.abandon = message.abandon()};
  if (message.has_batch()) response.batch = read_batch(message.batch());
  return response;
}

}  // namespace kerntune
