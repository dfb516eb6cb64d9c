#pragma once

#include <string>
#include <string_view>

#include "proto/tuner_types.h"
#include "server/page/html.h"

namespace kerntune::page {

// Where the daemon shows a kernel's view.
std::string kernel_url(const std::string& kernel_key, const std::string& target_key);

// On the daemon's site, a view is the whole page and links to others. In a report it does neither.
enum class Setting : uint8_t { site, report };

// All that is known of one kernel on one target, which may be only that it has no winner. It has no
// heading of its own.
Html kernel_view(const KernelRecord& record, Setting setting);

}  // namespace kerntune::page
