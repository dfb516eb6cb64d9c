#include "db/job_store.h"

namespace kerntune {

void JobStore::put(const StoredJob& job) {
  connection_.execute(
      "REPLACE INTO jobs (id, client, request, seconds_used, created) VALUES (?, ?, ?, ?, ?)",
      job.id, job.client, Blob{job.request}, job.seconds_used, job.created);
}

void JobStore::set_seconds_used(const std::string& id, double seconds) {
  connection_.execute("UPDATE jobs SET seconds_used = ? WHERE id = ?", seconds, id);
}

void JobStore::remove(const std::string& id) {
  connection_.execute("DELETE FROM jobs WHERE id = ?", id);
}

std::vector<StoredJob> JobStore::all() {
  std::vector<StoredJob> jobs;
  Query row = connection_.query(
      "SELECT id, client, request, seconds_used, created FROM jobs ORDER BY created, id");
  while (row.next())
    jobs.push_back({row.text(), row.text(), row.text(), row.real(), row.integer()});
  return jobs;
}

}  // namespace kerntune
