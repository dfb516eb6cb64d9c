#include "server/cache/cache_reader.h"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "server/cache/catalog.h"

namespace kerntune {
namespace {

// Together these bound the memory that idle connections keep. The cache is enough for the inner
// pages of an index of a million winners.
constexpr size_t kMostIdleSessions = 8;
constexpr int kCacheKibibytes = 20 << 10;

}  // namespace

struct CacheReader::Session {
  explicit Session(const std::string& path) : store(path, Access::read_only) {
    store.connection().execute_script(fmt::format("PRAGMA cache_size = -{}", kCacheKibibytes));
  }

  // Reading and keying the stored targets costs more than the rest of a look-up, so the answer is
  // kept until the question or the database changes.
  const ResolvedTarget& target_for(const TargetQuery& query, const std::vector<Device>& live) {
    Question question{query, resolve_live(query, live),
                      store.connection().integer("PRAGMA data_version")};
    if (question != asked) {
      answer = resolve_for_lookup(query, live, store);
      asked = std::move(question);
    }
    return answer;
  }

  // A stand-in for a missing file, or a file read without locks, would never see later writes.
  bool stays_current() {
    const Connection::Mode mode = store.connection().mode();
    return mode != Connection::Mode::memory && mode != Connection::Mode::immutable;
  }

  struct Question {
    TargetQuery query;
    std::optional<Target> live_match;
    int64_t data_version = 0;
    bool operator==(const Question&) const = default;
  };

  Store store;
  std::optional<Question> asked;
  ResolvedTarget answer;
};

CacheReader::CacheReader(std::string db_path) : db_path_(std::move(db_path)) {}
CacheReader::~CacheReader() = default;

// A session whose read throws is closed, so that a failure cannot outlast its cause.
template <typename Read>
auto CacheReader::with_session(const Read& read) {
  std::unique_ptr<Session> session;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    session = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!session) session = std::make_unique<Session>(db_path_);

  Transaction snapshot(session->store.connection(), Transaction::Kind::read);
  auto result = read(*session);
  snapshot.commit();

  const std::lock_guard lock(mutex_);
  if (session->stays_current() && idle_.size() < kMostIdleSessions) {
    idle_.push_back(std::move(session));
  }
  return result;
}

std::vector<KernelResult> CacheReader::lookup(const LookupRequest& request,
                                              const std::vector<Device>& live) {
  return with_session([&](Session& session) {
    return look_up_on(session.target_for(request.target, live), request, session.store);
  });
}

TrialList CacheReader::trials(const Tunable& kernel, const TargetQuery& query,
                              const std::vector<Device>& live, bool include_context) {
  return with_session([&](Session& session) {
    return list_trials(kernel, query, live, session.store, include_context);
  });
}

std::vector<Device> CacheReader::devices(const std::vector<Device>& live) {
  return with_session([&](Session& session) { return list_devices(live, session.store); });
}

std::optional<KernelRecord> CacheReader::record(const std::string& kernel_key,
                                                const std::string& target_key) {
  return with_session([&](Session& session) {
    return find_record({kernel_key, target_key}, session.store);
  });
}

std::pair<ResultList, std::vector<Target>> CacheReader::results(const ResultQuery& query) {
  return with_session([&](Session& session) {
    std::vector<Target> targets;
    for (const StoredTarget& stored : session.store.targets()) targets.push_back(stored.target);
    return std::pair(list_results(session.store.connection(), query), targets);
  });
}

}  // namespace kerntune
