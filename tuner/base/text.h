#pragma once

#include <strings.h>

#include <string_view>

namespace kerntune {

// The part of `text` between its leading and trailing spaces and tabs.
inline std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t") - first + 1);
}

// In either case, as some systems spell a file's suffix in capitals.
inline bool has_suffix(std::string_view path, std::string_view suffix) {
  return path.size() >= suffix.size() &&
         strncasecmp(&path[path.size() - suffix.size()], suffix.data(), suffix.size()) == 0;
}

}  // namespace kerntune
