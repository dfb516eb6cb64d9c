// Helpers for vectors. Clang 14 cannot compile libstdc++'s views, so mapped() stands in for them.
#pragma once

#include <functional>
#include <type_traits>
#include <vector>

namespace kerntune {

// What a function, or a pointer to a member, gives for each item. It is called in order.
template <typename Range, typename Function>
auto mapped(const Range& items, Function function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *std::begin(items)))>> results;
  results.reserve(std::size(items));
  for (const auto& item : items) results.push_back(std::invoke(function, item));
  return results;
}

// Appends the item, and gives its position.
template <typename Item>
int add_numbered(std::vector<Item>& list, Item item) {
  list.push_back(std::move(item));
  return static_cast<int>(list.size()) - 1;
}

}  // namespace kerntune
