#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proto/tuner_types.h"

namespace kerntune::page {

struct ReportedKernel {
  std::string label;
  KernelRecord record;
};

// A self-contained page: the kernels' shares of their time in all, and then a view of each.
std::string report_document(std::string_view title, std::vector<ReportedKernel> kernels);

}  // namespace kerntune::page
