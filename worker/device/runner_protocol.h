// What a worker and its runner say to each other over a socket. Both come from one build, so values
// travel in the machine's own layout. The runner answers each request with one reply.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "tuner/base/error.h"
#include "tuner/source/element.h"
#include "worker/check/output_scan.h"
#include "worker/check/test_data.h"
#include "worker/gpu/gpu.h"

namespace kerntune::runner {

// The runner's descriptor for the socket.
inline constexpr int kSocket = 3;
// That of the first file of a source kernel's data. The others follow.
inline constexpr int kFirstFile = 4;
// Each library exports: void kEntryPoint(void **arguments, void *scratch). One that has a
// prepare step exports kPrepareEntryPoint likewise.
inline constexpr const char* kEntryPoint = "kerntune_entry";
inline constexpr const char* kPrepareEntryPoint = "kerntune_prepare";
// One with constants also exports: void kTouchEntryPoint(char *data, int64_t bytes, int writes).
// Each of the candidate's threads brings an equal run of the bytes into its caches.
inline constexpr const char* kTouchEntryPoint = "kerntune_touch";
// A library whose function times itself exports a double, which holds the latest call's ms.
inline constexpr const char* kReportedTime = "kerntune_reported_ms";
// Stands for the scratch buffer where an argument's position is expected.
inline constexpr int kScratch = -1;

enum class Kind : uint8_t {
  // Requests.
  survey,  // Takes a DeviceKind, and gives a GpuSurvey.
  compile,
  load,
  unload,  // Only for a GPU. The request and its reply are empty.
  open,
  check,
  examine,
  time,
  // Replies. After any but `done`, the runner is not used again.
  done,
  machine_error,  // This and the next four come with a message.
  out_of_memory,  // On a GPU, and not for the candidate's scratch.
  compile_error,
  crash,
  bad_address,
  too_slow,
  timeout,
  stray_access,  // Just outside Header::buffer.
  stray_write,   // Likewise.
  input_write,   // Into Header::buffer.
};

// Precedes each message. On its own it is a whole reply, so a signal handler can send one.
struct Header {
  Kind kind = Kind::done;
  int32_t buffer = 0;
  uint64_t length = 0;
};

struct Argument {
  TensorRole role = TensorRole::in;
  DType type = DType::f32;
  int64_t bytes = 0;
  // By DataSet; none for an `out` tensor. A further set's is left empty if it is the random one's.
  std::vector<TestData> data;
  bool is_constant = false;

  // A source kernel's array may instead have the same contents in every set. These are descriptors.
  int file = -1;
  int answer = -1;  // If it is compared but has none, the kept output stands for one.
  bool is_compared = false;
  Element element{};
  Tolerance tolerance{};

  // The set whose data it has in `set`.
  DataSet source_for(DataSet set) const {
    return file >= 0 || data.at(static_cast<size_t>(set)).cycle.empty() ? DataSet::random : set;
  }
  const TestData& data_for(DataSet set) const { return data[static_cast<size_t>(source_for(set))]; }
  auto fields() {
    return std::tie(role, type, bytes, data, is_constant, file, answer, is_compared, element,
                    tolerance);
  }
};

// One argument of a source kernel's function: a buffer, a value, or else local memory.
struct Passed {
  int buffer = -1;
  std::vector<std::byte> value{};
  auto fields() { return std::tie(buffer, value); }
};

struct Symbol {
  std::string name;
  int buffer = 0;  // That is copied to it.
  auto fields() { return std::tie(name, buffer); }
};

// How a source kernel is called.
struct Signature {
  bool is_own = false;  // Otherwise it is generated code, which Program describes.
  std::vector<Passed> parameters{};
  std::vector<Symbol> symbols{};
  auto fields() { return std::tie(is_own, parameters, symbols); }
};

// Its reply is a GpuBinary.
struct Compile {
  DeviceChoice device;
  std::string source;
  OwnCode own;
  auto fields() { return std::tie(device, source, own); }
};

// It comes before any request below. Its reply is empty.
struct Load {
  DeviceChoice device;
  std::vector<Argument> arguments;
  Signature signature{};
  auto fields() { return std::tie(device, arguments, signature); }
};

// Its reply is empty. Programs are numbered from 0 in the order they are opened.
struct Open {
  std::string library;  // For an OpenCL device on the host, it is still the source.
  Program program;      // Without its source.
  OwnCode own{};
  auto fields() { return std::tie(library, program, own); }
};

// For one call of a kernel, in seconds.
struct Limits {
  double timeout = 0;
  // Reached only once the runner has also had this much CPU time, which a busy machine withholds.
  double too_slow = HUGE_VAL;
};

enum class Comparison : uint8_t {
  none,
  keep,     // Keep a copy of the outputs.
  compare,  // Also observe the elements that differ most from the copy.
};

struct Check {
  int program = 0;
  Limits limits;
  DataSet set = DataSet::exact;
  Comparison comparison = Comparison::none;
  std::vector<std::vector<int64_t>> samples;  // By argument.
  auto fields() { return std::tie(program, limits, set, comparison, samples); }
};

struct Findings {
  Observed observed;
  Observed kept;           // The copy's side of the differences.
  int64_t unwritten = -1;  // The first such element, if any.
  int64_t unstable = -1;   // An element that changed with the poison.
  auto fields() { return std::tie(observed, kept, unwritten, unstable); }
};

struct Checked {
  double seconds = 0;
  std::vector<Findings> findings;  // By argument.
  auto fields() { return std::tie(seconds, findings); }
};

// Takes the place of Check for arrays that come from files.
struct Examine {
  enum class Mode : uint8_t {
    compare,  // Every element of every output that is compared.
    keep,     // The same, but those without an answer are kept for later comparisons.
    poison,   // Counts the elements of write-only outputs that are left unwritten.
  };
  int program = 0;
  Limits limits;
  Mode mode = Mode::compare;
};

struct Examined {
  double seconds = 0;
  // The first element that is wrong or unwritten, if there is one.
  int buffer = -1;
  int64_t offset = 0;
  std::string mismatch{};  // Such as "is 2 but should be 3".
  int64_t unwritten = 0;
  bool has_substance = false;  // Whether a kept output was changed, to more than zeros and NaNs.
  auto fields() { return std::tie(seconds, buffer, offset, mismatch, unwritten, has_substance); }
};

struct Time {
  int program = 0;
  Limits limits;
  bool cold = false;
  // Timing goes on until both are reached.
  double seconds = 0;
  int runs = 1;
  auto fields() { return std::tie(program, limits, cold, seconds, runs); }
};

struct Timed {
  double seconds = 0;  // Of one call.
  int runs = 0;
};

template <typename T>
auto fields_of(T& value) -> decltype(value.fields()) {
  return value.fields();
}
inline auto fields_of(GpuLaunch& launch) {
  return std::tie(launch.function, launch.blocks, launch.threads, launch.shared_bytes, launch.grid,
                  launch.prepares);
}
inline auto fields_of(GridAxis& axis) {
  return std::tie(axis.blocks, axis.threads, axis.scalar, axis.per_block);
}
inline auto fields_of(Program& program) {
  return std::tie(program.scratch_bytes, program.launches, program.prepared_bytes, program.scalars);
}

// Calls `copy` on each stretch of bytes in a plain value, a string, a vector, or a struct that
// lists its fields(). It may read them or write them, so packing and unpacking cannot disagree.
// No list may be longer than `longest`.
template <typename T, typename Copy>
void for_each_stretch(T& value, const Copy& copy, size_t longest = SIZE_MAX) {
  if constexpr (requires { fields_of(value); }) {
    std::apply([&](auto&... field) { (for_each_stretch(field, copy, longest), ...); },
               fields_of(value));
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    copy(&value, sizeof value);
  } else {
    uint64_t count = value.size();
    copy(&count, sizeof count);
    if (count > longest) throw Error("a message from the runner is garbled");
    value.resize(count);
    if constexpr (std::is_scalar_v<typename T::value_type>) {
      if (count > 0) copy(value.data(), count * sizeof value[0]);
    } else {
      for (auto& item : value) for_each_stretch(item, copy, longest);
    }
  }
}

template <typename T>
std::string pack(T value) {
  std::string bytes;
  for_each_stretch(
      value, [&](void* from, size_t count) { bytes.append(static_cast<char*>(from), count); });
  return bytes;
}

template <typename T>
T unpack(std::string_view bytes) {
  T value;
  for_each_stretch(
      value,
      [&](void* to, size_t count) {
        if (count > bytes.size())
          throw Error("kerntune and kerntune-runner are from different builds");
        std::memcpy(to, bytes.data(), count);
        bytes.remove_prefix(count);
      },
      bytes.size());
  return value;
}

struct Message {
  Header header;
  std::string payload;
};

// Both block, and return false if the other side has gone. Sending is async-signal-safe.
bool send_message(int socket, Kind kind, std::string_view payload = {}, int buffer = 0);
bool receive_message(int socket, Message& message);

}  // namespace kerntune::runner
