// What surrounds the views.
#pragma once

#include <string>
#include <string_view>

#include "server/page/html.h"

namespace kerntune::page {

enum class Tab : uint8_t { none, farm, results };
// A live page fetches itself again and again, and patches what has changed.
enum class Updates : uint8_t { none, live };

// A page of the daemon. Its links are relative, so a proxy may put it under any path.
std::string site_document(std::string_view title, Tab tab, Updates updates, const Html& content);
// A file that needs no other, and has no script.
std::string standalone_document(std::string_view title, const Html& content);

// What a live page loads as live.js.
std::string_view live_script();

}  // namespace kerntune::page
