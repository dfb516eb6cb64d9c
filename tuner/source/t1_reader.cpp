// Reads a T1 file's function, launch, defines and budget, and calls the other parts.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tuner/base/lists.h"
#include "tuner/base/printable.h"
#include "tuner/kernel/limits.h"
#include "tuner/source/t1_document.h"

namespace kerntune {
namespace {

constexpr int64_t kMaxProblemSize = int64_t{1} << 50;
constexpr int kMaxIterationsAsked = 10'000;

class ProblemReader {
 public:
  explicit ProblemReader(T1Document& document)
      : document_(document), specification_(document.get(document.root(), "KernelSpecification")) {}

  T1Problem read(const SizeOverrides& sizes) {
    read_function();
    read_space(document_, kernel_);
    read_sources(document_, sizes, kernel_);
    read_sizes(sizes);
    read_conditions();
    read_launch();
    read_defines();
    read_arguments(document_, names_, kernel_);
    T1Notes notes{read_budget(), likely_mistakes(document_, kernel_)};
    return {std::move(kernel_), std::move(notes)};
  }

 private:
  const JsonValue* find(std::string_view key) const { return document_.find(specification_, key); }

  python::Expression compile(const std::string& code, const JsonValue& origin) {
    return document_.at(origin,
                        [&] { return python::Expression(code, names_, document_.steps()); });
  }

  void read_function() {
    kernel_.language = static_cast<Language>(
        document_.choice(document_.get(specification_, "Language"), kLanguageNames));
    const JsonValue& name = document_.get(specification_, "KernelName");
    kernel_.function = document_.text(name);
    std::string plain = kernel_.name();
    std::erase(plain, ':');
    if (!python::is_identifier(plain) || kernel_.function.size() > kMaxNameLength ||
        printable(kernel_.function) != kernel_.function) {
      document_.fail(name, "this is not the name of a function");
    }
    if (const JsonValue* returns = find("ReturnsTime")) {
      kernel_.returns_time = document_.constant(*returns).truth();
      if (kernel_.returns_time && kernel_.language != Language::cpp) {
        document_.fail(*returns, "only a C++ function can return its time");
      }
    }
    if (const JsonValue* runs = find("Iterations")) {
      kernel_.least_runs = static_cast<int>(document_.integer(*runs, 1, kMaxIterationsAsked));
    }
  }

  void read_sizes(const SizeOverrides& overrides) {
    if (kernel_.formula) {
      for (const Size& size : kernel_.formula->sizes) names_.constants[size.name] = {size.value};
    }
    python::Items problem;
    for (const JsonValue& entry : document_.list(specification_, "ProblemSize")) {
      if (problem.size() == kAxisNames.size()) document_.fail(entry, "a problem has up to 3 sizes");
      int64_t size = document_.integer(entry, 1, kMaxProblemSize, names_);
      if (const auto set = overrides.find(kAxisNames[problem.size()]); set != overrides.end()) {
        size = set->second;
        if (size < 1 || size > kMaxProblemSize)
          document_.fail(entry, fmt::format("this size cannot be {}", size));
      }
      kernel_.problem_size.push_back(size);
      problem.push_back({size});
    }
    if (!problem.empty()) names_.constants["ProblemSize"] = python::make_list(problem);
    names_.variables = mapped(kernel_.parameters, &Parameter::name);
  }

  void read_conditions() {
    const JsonValue& space = document_.get(document_.root(), "ConfigurationSpace");
    for (const JsonValue& entry : document_.list(space, "Conditions")) {
      if (kernel_.conditions.size() == kMaxConditions) {
        document_.fail(entry, fmt::format("there are more than {} conditions", kMaxConditions));
      }
      const bool is_bare = entry.kind == JsonValue::Kind::string;
      kernel_.conditions.push_back(
          document_.expression(is_bare ? entry : document_.get(entry, "Expression"), names_));
    }
  }

  // `sizes` may be null.
  python::Expression along(const JsonValue* sizes, size_t axis) {
    const JsonValue* size = sizes != nullptr ? document_.find(*sizes, kAxisNames[axis]) : nullptr;
    return size != nullptr ? document_.expression(*size, names_) : compile("1", specification_);
  }

  // Kernel Tuner's dialect divides a ProblemSize, and ignores the GlobalSize that T1 demands.
  bool divides_problem() const {
    return !kernel_.problem_size.empty() && (find("GlobalSize") == nullptr || has_divisors());
  }
  bool has_divisors() const {
    return find("GridDivX") != nullptr || find("GridDivY") != nullptr ||
           find("GridDivZ") != nullptr;
  }

  python::Expression divided_problem(size_t axis) {
    if (axis >= kernel_.problem_size.size()) return compile("1", specification_);
    const JsonValue* divisors = find(fmt::format("GridDiv{}", kAxisNames[axis]));
    std::string product = divisors != nullptr ? "1" : "(" + kernel_.threads[axis].text() + ")";
    for (const JsonValue& divisor :
         divisors != nullptr ? divisors->as_list() : std::span<const JsonValue>()) {
      product += " * (" + document_.expression(divisor, names_).text() + ")";
    }
    return compile(fmt::format("ceil(ProblemSize[{}] / ({}))", axis, product), specification_);
  }

  void read_launch() {
    const bool is_gpu = traits_of(kernel_.device()).is_gpu;
    const JsonValue* local =
        is_gpu ? &document_.get(specification_, "LocalSize") : find("LocalSize");
    const JsonValue* global = is_gpu && !divides_problem()
                                  ? &document_.get(specification_, "GlobalSize")
                                  : find("GlobalSize");
    constexpr std::array<std::string_view, 2> kUnits{"OpenCL", "CUDA"};
    const JsonValue* unit = find("GlobalSizeType");
    const bool counts_threads = unit != nullptr ? document_.choice(*unit, kUnits) == 0
                                                : kernel_.language == Language::opencl;
    for (size_t axis = 0; axis < 3; ++axis) {
      kernel_.threads[axis] = along(local, axis);
      python::Expression& blocks = kernel_.blocks[axis];
      blocks = divides_problem() ? divided_problem(axis) : along(global, axis);
      if (divides_problem() || !counts_threads) continue;
      blocks = compile(
          fmt::format("ceil(int({}) / int({}))", blocks.text(), kernel_.threads[axis].text()),
          specification_);
    }
    const JsonValue* shared = find("SharedMemory");
    kernel_.shared_bytes =
        shared != nullptr ? document_.expression(*shared, names_) : compile("0", specification_);
  }

  void read_defines() {
    std::vector<Define>& defines = kernel_.defines;
    if (const JsonValue* given = find("Defines")) {
      if (given->kind != JsonValue::Kind::object)
        document_.fail(*given, "'Defines' is an object from names to expressions");
      for (const JsonValue& entry : given->items) {
        if (!python::is_identifier(entry.key))
          document_.fail(entry, "this define's name is no macro's");
        defines.push_back({entry.key, document_.expression(entry, names_)});
      }
      return;
    }
    for (const Parameter& one : kernel_.parameters)
      defines.push_back({one.name, compile(one.name, specification_)});
    if (!has_divisors()) return;
    // Those that Kernel Tuner adds.
    const auto add = [&](const std::string& name, const python::Expression& value) {
      if (std::ranges::count(defines, name, &Define::name) == 0) defines.push_back({name, value});
    };
    for (size_t axis = 0; axis < 3; ++axis) {
      add(fmt::format("grid_size_{}", "xyz"[axis]), kernel_.blocks[axis]);
      add(fmt::format("block_size_{}", "xyz"[axis]), kernel_.threads[axis]);
    }
    add("kernel_tuner", compile("1", specification_));
  }

  T1Budget read_budget() {
    constexpr std::array<std::string_view, 3> kLimits{"TuningDuration", "ConfigurationCount",
                                                      "ConfigurationFraction"};
    double points = 1;
    for (const Parameter& one : kernel_.parameters)
      points *= static_cast<double>(one.values.size());
    T1Budget budget;
    for (const JsonValue& entry : document_.list(document_.root(), "Budget")) {
      const size_t limit = document_.choice(document_.get(entry, "Type"), kLimits);
      const double amount = document_.amount(document_.get(entry, "BudgetValue"));
      if (limit == 0) {
        budget.seconds = amount;
      } else if (amount > 0) {
        budget.trials =
            static_cast<int64_t>(std::min(std::ceil(limit == 1 ? amount : amount * points), 1e9));
      }
    }
    return budget;
  }

  T1Document& document_;
  const JsonValue& specification_;
  SourceKernel kernel_;
  python::Names names_;
};

}  // namespace

bool is_t1(std::string_view json) {
  return json.find("\"KernelSpecification\"") != std::string_view::npos ||
         json.find("\"ConfigurationSpace\"") != std::string_view::npos;
}

T1Problem read_t1(std::string_view bytes, const std::string& path, const T1Files& files,
                  const SizeOverrides& sizes) {
  T1Document document(bytes, path, files);
  return ProblemReader(document).read(sizes);
}

}  // namespace kerntune
