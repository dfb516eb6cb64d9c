// Copies the fields that a plain value and its message call by the same name, so that each is
// listed once.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <type_traits>

#include "proto/messages.h"

namespace kerntune::fields {

template <typename T>
concept Optional = requires(T value) {
  value.has_value();
};
template <typename T>
concept Map = requires {
  typename T::mapped_type;
};
template <typename T>
concept List = requires(T list) {
  list.emplace_back();
};

template <typename Wire, typename Value>
void write(const Value& value, Wire& wire) {
  if constexpr (std::is_enum_v<Value>) {
    wire = enum_to_message<Wire>(value);
  } else if constexpr (Map<Value>) {
    for (const auto& [key, item] : value) wire[key] = item;
  } else if constexpr (List<Value>) {
    for (const auto& item : value) write(item, *wire.Add());
  } else if constexpr (std::is_assignable_v<Wire&, Value>) {
    wire = value;
  } else {
    wire = to_message(value);
  }
}

template <typename Wire, typename Value>
void read(const Wire& wire, Value& value, const char* field) {
  if constexpr (std::is_enum_v<Value>) {
    value = enum_from_message<Value>(wire, field);
  } else if constexpr (Map<Value>) {
    value.insert(wire.begin(), wire.end());
  } else if constexpr (List<Value>) {
    value.reserve(wire.size());
    try {
      for (const auto& item : wire) read(item, value.emplace_back(), field);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}[{}]: {}", field, value.size() - 1, error.what()));
    }
  } else if constexpr (std::is_assignable_v<Value&, Wire>) {
    value = wire;
  } else {
    value = from_message(wire);
  }
}

}  // namespace kerntune::fields

// Protobuf gives numbers and enums a setter, and all other fields a pointer.
#define KERNTUNE_WRITE_FIELD(name)                                  \
  if constexpr (fields::Optional<decltype(from.name)>) {            \
    if (from.name) fields::write(*from.name, *to.mutable_##name()); \
  } else if constexpr (requires { to.mutable_##name(); }) {         \
    fields::write(from.name, *to.mutable_##name());                 \
  } else {                                                          \
    decltype(to.name()) number{};                                   \
    fields::write(from.name, number);                               \
    to.set_##name(number);                                          \
  }
#define KERNTUNE_READ_FIELD(name)                                               \
  if constexpr (fields::Optional<decltype(to.name)>) {                          \
    if (from.has_##name()) fields::read(from.name(), to.name.emplace(), #name); \
  } else {                                                                      \
    fields::read(from.name(), to.name, #name);                                  \
  }

// Applies one of those two to each field, with the loop of nlohmann's own such macros. The lambda
// is generic, so that unused branches are dropped.
#define KERNTUNE_COPY(step, source, destination, ...) \
  [](const auto& from, auto& to) { NLOHMANN_JSON_PASTE(step, __VA_ARGS__) }(source, destination)
#define KERNTUNE_WRITE(...) KERNTUNE_COPY(KERNTUNE_WRITE_FIELD, __VA_ARGS__)
#define KERNTUNE_READ(...) KERNTUNE_COPY(KERNTUNE_READ_FIELD, __VA_ARGS__)

// Defines to_message() and from_message(). The second passes what it has read to check().
#define KERNTUNE_FIELDS(Value, Message, ...)       \
  v1::Message to_message(const Value& value) {     \
    v1::Message message;                           \
    KERNTUNE_WRITE(value, message, __VA_ARGS__);   \
    return message;                                \
  }                                                \
  Value from_message(const v1::Message& message) { \
    Value value;                                   \
    KERNTUNE_READ(message, value, __VA_ARGS__);    \
    check(value);                                  \
    return value;                                  \
  }
