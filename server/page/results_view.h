#pragma once

#include <map>
#include <string>
#include <vector>

#include "db/result_list.h"
#include "server/page/html.h"
#include "tuner/target/target.h"

namespace kerntune::page {

// From the parameters that the view's form and links send. Throws InputError.
ResultQuery result_query(const std::map<std::string, std::string>& parameters);

// One page of results, under the form that searches them.
Html results_view(const ResultQuery& query, const ResultList& list,
                  const std::vector<Target>& targets);

}  // namespace kerntune::page
