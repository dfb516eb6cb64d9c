#pragma once

#include <chrono>
#include <future>
#include <utility>

#include "worker/agent.h"

namespace kerntune::cli {

// An agent that works on a thread of its own for as long as this object lives.
class EmbeddedWorker {
 public:
  // Throws as Agent's constructor does.
  explicit EmbeddedWorker(AgentOptions options)
      : agent_(std::move(options)),
        running_(std::async(std::launch::async, &Agent::run, &agent_)) {}
  ~EmbeddedWorker() { agent_.stop(); }

  // Throws whatever ended the agent, if anything has.
  void check() {
    if (running_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) running_.get();
  }

 private:
  Agent agent_;
  std::shared_future<void> running_;  // Its destructor waits for the thread.
};

}  // namespace kerntune::cli
