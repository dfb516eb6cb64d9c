#include "db/result_list.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <iterator>
#include <limits>
#include <map>
#include <sstream>

#include "tuner/render/program.h"

namespace kerntune {
namespace {

constexpr size_t kMostWords = 32;
constexpr size_t kShortestKeyPrefix = 8;
constexpr int kSampledRows = 500;

std::vector<std::string> words_of(std::string text) {
  for (char& letter : text) letter = std::tolower(static_cast<unsigned char>(letter));
  std::istringstream stream(text);
  std::vector<std::string> words{std::istream_iterator<std::string>(stream), {}};
  if (words.size() > kMostWords) {
    throw InputError(fmt::format("a search takes at most {} words", kMostWords));
  }
  return words;
}

// What `search_text` must hold. "m=512", as results are shown, stands for "512", a whole extent.
std::string needle_for(const std::string& word) {
  const std::string value = word.substr(word.find('=') + 1);
  const bool is_number =
      !value.empty() && value.find_first_not_of("0123456789") == std::string::npos;
  return is_number ? "," + value + "," : value;
}

bool starts_a_key(Connection& connection, const std::string& word) {
  return word.size() >= kShortestKeyPrefix &&
         word.find_first_not_of("0123456789abcdef") == std::string::npos &&
         connection.query("SELECT 1 FROM kernels WHERE key >= ?1 AND key < ?1 || 'g'", word).next();
}

// A row's tests stop at the first that fails, so the needle that fits the fewest goes first.
std::vector<std::string> needles_for(const std::vector<std::string>& words,
                                     Connection& connection) {
  std::multimap<int64_t, std::string> by_hits;
  for (const std::string& word : words) {
    const std::string needle = needle_for(word);
    const int64_t hits = connection.integer(
        "SELECT count(*) FROM (SELECT search_text FROM winners ORDER BY created LIMIT ?) WHERE "
        "instr(search_text, ?)",
        kSampledRows, needle);
    by_hits.emplace(hits, needle);
  }
  std::vector<std::string> needles;
  needles.reserve(words.size());
  for (const auto& [hits, needle] : by_hits) needles.push_back(needle);
  return needles;
}

// The parameters are the place, the target's key, the count, and then the needles or a key's start.
// The inner query reads nothing but the index, and makes the costly test of the place last, which
// nearly halves the time of a search through all rows.
std::string sql_for(const ResultQuery& query, bool by_key, size_t needles) {
  std::string conditions;
  if (!query.target_key.empty()) {
    conditions += " AND +target_id = (SELECT id FROM targets WHERE key = ?4)";
  }
  if (by_key) conditions += " AND kernel_key >= ?6 AND kernel_key < ?6 || 'g'";
  for (size_t i = 0; !by_key && i < needles; ++i) {
    conditions += fmt::format(" AND instr(search_text, ?{})", 6 + i);
  }
  return fmt::format(
      "SELECT created, kernel_id, target_id, kernel_key, definition, targets.key, time_ms, "
      "baseline_ms, generator FROM winners "
      "CROSS JOIN kernels ON kernels.id = kernel_id CROSS JOIN targets ON targets.id = target_id "
      "WHERE winners.rowid IN (SELECT rowid FROM winners INDEXED BY {0} "
      "WHERE created {1}= ?1{2} AND (+created, kernel_id, target_id) {1} (?1, ?2, ?3) "
      "ORDER BY {3} LIMIT ?5) ORDER BY {3}",
      by_key ? "winners_by_key" : "winners_by_age", query.newer ? ">" : "<", conditions,
      fmt::format("created {0}, kernel_id {0}, target_id {0}", query.newer ? "ASC" : "DESC"));
}

ListedResult read_result(Query& row) {
  return {.place = {row.integer(), row.integer(), row.integer()},
          .kernel_key = row.text(),
          .definition = row.text(),
          .target_key = row.text(),
          .time_ms = row.real(),
          .baseline_ms = row.real(),
          .stale = row.integer() < kGeneratorVersion};
}

}  // namespace

ResultList list_results(Connection& connection, const ResultQuery& query) {
  const std::vector<std::string> words = words_of(query.text);
  const bool by_key = words.size() == 1 && starts_a_key(connection, words[0]);
  constexpr int64_t kLast = std::numeric_limits<int64_t>::max();
  const ResultPlace from = query.from.value_or(ResultPlace{kLast, kLast, kLast});
  Query rows = connection.query(sql_for(query, by_key, words.size()), from.created, from.kernel_id,
                                from.target_id, query.target_key, query.count + 1);
  for (const std::string& text : by_key ? words : needles_for(words, connection)) rows.bind(text);

  ResultList list{rows.all(read_result)};
  const bool goes_on = std::ssize(list.rows) > query.count;
  if (goes_on) list.rows.pop_back();
  if (query.newer) std::ranges::reverse(list.rows);
  list.has_newer = query.newer ? goes_on : query.from.has_value();
  list.has_older = query.newer || goes_on;
  return list;
}

}  // namespace kerntune
