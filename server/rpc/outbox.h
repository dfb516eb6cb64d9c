#pragma once

#include <deque>
#include <string>
#include <utility>

namespace kerntune {

// The messages that wait for a slow caller. Not thread-safe.
class Outbox {
 public:
  // Up to this length, every message is kept.
  static constexpr size_t kLongQueue = 64;
  static constexpr size_t kMaxBytes = 64 << 20;

  // Returns false, and keeps nothing more, if too much is waiting already.
  bool push(std::string message, bool replaceable) {
    if (replaceable && last_is_replaceable_ && messages_.size() >= kLongQueue) {
      bytes_ -= messages_.back().size();
      messages_.pop_back();
    }
    if (bytes_ > kMaxBytes) return false;
    bytes_ += message.size();
    messages_.push_back(std::move(message));
    last_is_replaceable_ = replaceable;
    return true;
  }

  // The oldest. There must be one.
  std::string pop() {
    std::string message = std::move(messages_.front());
    messages_.pop_front();
    bytes_ -= message.size();
    return message;
  }

  bool empty() const { return messages_.empty(); }

 private:
  std::deque<std::string> messages_;
  size_t bytes_ = 0;
  bool last_is_replaceable_ = false;
};

}  // namespace kerntune
