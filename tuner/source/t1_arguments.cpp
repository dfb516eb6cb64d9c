// Reads a T1 file's Arguments and ReferenceArguments.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tuner/base/hash.h"
#include "tuner/base/lists.h"
#include "tuner/base/printable.h"
#include "tuner/kernel/limits.h"
#include "tuner/source/t1_document.h"

namespace kerntune {
namespace {

using Memory = SourceArgument::Memory;

constexpr int64_t kMaxScalarBytes = 4096;
constexpr double kUsualThreshold = 1e-4;  // KTT's.
enum class Method : uint8_t { each, relative, total };
constexpr std::array<std::string_view, 3> kMethods{
    "SideBySideComparison", "SideBySideRelativeComparison", "AbsoluteDifference"};

// Configurations may add in any order, so their floats differ by many roundings.
Tolerance between_configurations(DType type) {
  if (!is_float(type)) return {};
  const double share = type == DType::f64   ? 1e-10
                       : type == DType::f32 ? 1e-4
                                            : 8 * format_of(type).epsilon;
  return {.relative = share, .of_typical = share};
}

class ArgumentReader {
 public:
  ArgumentReader(T1Document& document, const python::Names& names, SourceKernel& kernel)
      : document_(document), names_(names), size_names_(names), kernel_(kernel) {
    // An array's size is the same in every configuration, so it says `max(TILE)`.
    for (const Parameter& parameter : kernel.parameters) {
      size_names_.constants[parameter.name] = python::make_list(parameter.values);
    }
  }

  void read() {
    const JsonValue& specification = document_.get(document_.root(), "KernelSpecification");
    const std::span<const JsonValue> entries = document_.list(specification, "Arguments");
    if (entries.empty() || entries.size() > kMaxTensors) {
      document_.fail(specification,
                     fmt::format("'Arguments' must list 1 to {} arguments", kMaxTensors));
    }
    for (const JsonValue& entry : entries) kernel_.arguments.push_back(read_argument(entry));
    const std::span<const JsonValue> answers = document_.list(specification, "ReferenceArguments");
    if (kernel_.formula) {
      if (!answers.empty()) document_.fail(answers[0], "give answers or a formula, not both");
      if (arrays_ == kernel_.formula->argument_count()) return;
      document_.fail(specification,
                     fmt::format("the formula has {} arguments, but there are {} arrays",
                                 kernel_.formula->argument_count(), arrays_));
    }
    for (const JsonValue& entry : answers) read_answer(entry);
    choose_outputs(entries, /*has_answers=*/!answers.empty());
    const auto is_checked = [](const SourceArgument& one) { return one.tolerance.has_value(); };
    if (std::ranges::none_of(kernel_.arguments, is_checked)) {
      document_.fail(
          specification,
          "no argument is written, so no result could be checked; set an output's AccessType");
    }
  }

 private:
  // `count` becomes the elements in one value of the type.
  void read_type(const JsonValue& entry, SourceArgument& argument) {
    const JsonValue& type = document_.get(entry, "Type");
    std::string name = document_.text(type);
    if (name == "int" || name == "uint") name += "32";
    if (name == "custom") {
      argument.element = {DType::u8, 1, false};
      argument.count = document_.integer(document_.get(entry, "TypeSize"), 1, kMaxScalarBytes);
      return;
    }
    for (const auto& [base, element] : kElements) {
      for (const int lanes : {1, 2, 4, 8, 16}) {
        if (lanes > 1 && !is_float(element.type)) break;
        if (name != (lanes == 1 ? std::string(base) : fmt::format("{}{}", base, lanes))) continue;
        argument.element = element;
        argument.count = lanes;
        return;
      }
    }
    document_.fail(type, fmt::format("unknown type; use {}, a vector such as float4, or custom",
                                     fmt::join(mapped(kElements, &NamedElement::name), ", ")));
  }

  SourceArgument read_argument(const JsonValue& entry) {
    SourceArgument argument{fmt::format("argument {}", kernel_.arguments.size())};
    if (const JsonValue* name = document_.find(entry, "Name")) {
      argument.name = document_.text(*name);
      if (argument.name.size() > kMaxNameLength || printable(argument.name) != argument.name) {
        document_.fail(*name, fmt::format("a name is one line of up to {} bytes", kMaxNameLength));
      }
    }
    read_type(entry, argument);
    const JsonValue* size = document_.find(entry, "Size");
    const bool seems_array = size != nullptr || document_.find(entry, "AccessType") != nullptr ||
                             (kernel_.formula && document_.find(entry, "FillValue") == nullptr);
    read_memory(entry, seems_array, argument);
    if (argument.memory == Memory::local) {
      argument.local_size = document_.expression(document_.get(entry, "Size"), names_);
      return argument;
    }
    const Tensor* tensor = argument.is_array() ? next_tensor(entry) : nullptr;
    if (size != nullptr) {
      const int64_t most = argument.is_array() ? kMaxArrayBytes : kMaxScalarBytes;
      argument.count *= document_.integer(*size, 1, most / argument.bytes(), size_names_);
    } else if (tensor != nullptr) {
      argument.count = tensor->elements();
    } else if (argument.memory == Memory::vector) {
      document_.get(entry, "Size");
    }
    if (kernel_.device() == DeviceKind::cpu && !argument.is_array() && argument.count > 1) {
      document_.fail(entry,
                     "a C function's scalar is one number; pass anything larger as a Vector");
    }
    if (tensor == nullptr) {
      argument.data = read_data(entry, argument, kernel_.arguments.size());
    } else if (tensor->type == argument.element.type && tensor->bytes() == argument.bytes() &&
               tensor->elements() == argument.count) {
      argument.role = tensor->role;
    } else {
      document_.fail(entry,
                     fmt::format("this array does not match the formula's {}, which has {} of {}",
                                 tensor->name, tensor->elements(), name_of(tensor->type)));
    }
    return argument;
  }

  void read_memory(const JsonValue& entry, bool seems_array, SourceArgument& argument) {
    const JsonValue* memory = document_.find(entry, "MemoryType");
    argument.memory = memory != nullptr
                          ? static_cast<Memory>(document_.choice(*memory, kMemoryNames))
                      : seems_array ? Memory::vector
                                    : Memory::scalar;
    const bool is_cuda = kernel_.language == Language::cuda;
    if (argument.memory == Memory::symbol && !is_cuda)
      document_.fail(entry, "only CUDA has symbols");
    if (argument.memory == Memory::local && kernel_.device() == DeviceKind::cpu) {
      document_.fail(entry, "a C function has no local memory");
    }
    if (argument.memory != Memory::vector) return;
    const JsonValue* access = document_.find(entry, "AccessType");
    argument.role = access != nullptr
                        ? static_cast<TensorRole>(document_.choice(*access, kAccessNames))
                        : TensorRole::inout;
    if (const JsonValue* place = document_.find(entry, "MemType")) {
      constexpr std::array<std::string_view, 2> kPlaces{"Constant", "Global"};
      argument.is_also_symbol = document_.choice(*place, kPlaces) == 0 && is_cuda;
    }
  }

  // The formula's argument for the next array. Null if there is no formula.
  const Tensor* next_tensor(const JsonValue& entry) {
    if (!kernel_.formula) return nullptr;
    if (arrays_ < kernel_.formula->argument_count()) return &kernel_.formula->tensors[arrays_++];
    document_.fail(entry, fmt::format("the formula has only {} arguments", arrays_));
  }

  Data read_data(const JsonValue& entry, const SourceArgument& argument, uint64_t seed) {
    const JsonValue* fill = document_.find(entry, "FillType");
    Data data{fill != nullptr ? static_cast<Data::Fill>(document_.choice(*fill, kFillNames))
                              : Data::Fill::constant};
    if (fill == nullptr && document_.find(entry, "DataSource") != nullptr) {
      document_.fail(entry, "a DataSource needs a FillType: BinaryRaw for a file, or Generator");
    }
    if (data.fill == Data::Fill::file) {
      if (!argument.is_array()) document_.fail(entry, "a scalar takes a FillValue, not a file");
      data.hash = read_hash(entry, argument);
    } else if (data.fill == Data::Fill::generator) {
      const JsonValue& code = document_.get(entry, "DataSource");
      data.value = document_.expression(code, {{"i"}, names_.constants});
      document_.at(
          code, [&] { return data.value.evaluate(python::Items(1), document_.steps()).number(); });
    } else {
      data.value = read_fill_value(entry, argument.is_array(), data.fill == Data::Fill::random);
    }
    if (data.fill != Data::Fill::random) return data;
    const JsonValue* given = document_.find(entry, "RandomSeed");
    data.seed = given != nullptr ? document_.integer(*given, 0, int64_t{1} << 52) : seed;
    return data;
  }

  python::Expression read_fill_value(const JsonValue& entry, bool is_array, bool is_random) {
    const JsonValue* given =
        is_array ? document_.find(entry, "FillValue") : &document_.get(entry, "FillValue");
    const python::Object value =
        given != nullptr ? document_.constant(*given, size_names_) : python::Object{};
    return document_.at(given != nullptr ? *given : entry, [&] {
      const auto* list = is_random ? nullptr : value.as<python::Object::List>();
      std::string code;
      for (const python::Object& lane : list != nullptr ? **list : python::Items{value}) {
        const bool is_unset = lane.number() == 0 && is_random;
        code += (code.empty() ? "" : ", ") + (is_unset ? "1" : python::to_literal(lane));
      }
      return python::Expression(code, {}, document_.steps());
    });
  }

  std::string read_hash(const JsonValue& entry, const SourceArgument& argument) {
    if (const JsonValue* hash = document_.find(entry, "DataHash")) {
      if (!is_sha256(document_.text(*hash))) document_.fail(*hash, "expected a SHA-256 in hex");
      return hash->text;
    }
    const JsonValue& name = document_.get(entry, "DataSource");
    const std::string path = document_.resolved(document_.text(name));
    const auto& measure = document_.files().measure;
    const std::optional<DataFile> file =
        measure ? document_.at(name, [&] { return measure(path); }) : std::nullopt;
    if (!file)
      document_.fail(name,
                     fmt::format("there is no file {}; names are relative to the T1 file", path));
    if (file->bytes == argument.bytes()) return file->hash;
    document_.fail(name, fmt::format("{} has {} bytes, but {} takes {}", path, file->bytes,
                                     argument.name, argument.bytes()));
  }

  void read_answer(const JsonValue& entry) {
    const JsonValue& name = document_.get(entry, "TargetName");
    std::vector<SourceArgument>& arguments = kernel_.arguments;
    const auto target = std::ranges::find(arguments, document_.text(name), &SourceArgument::name);
    if (std::ranges::count(arguments, name.text, &SourceArgument::name) != 1 ||
        target->memory != Memory::vector || target->role == TensorRole::in || target->answer) {
      document_.fail(name,
                     "this must name one Vector that is written, and that has no other answer");
    }
    target->answer = read_data(entry, *target, arguments.size());
    const JsonValue* named = document_.find(entry, "ValidationMethod");
    const auto method =
        named != nullptr ? static_cast<Method>(document_.choice(*named, kMethods)) : Method::each;
    const JsonValue* threshold = document_.find(entry, "ValidationThreshold");
    const JsonValue* relative = document_.find(entry, "RelativeThreshold");
    Tolerance tolerance{.relative = relative != nullptr ? document_.amount(*relative) : 0,
                        .is_total = method == Method::total};
    (method == Method::relative ? tolerance.relative : tolerance.absolute) =
        threshold != nullptr ? document_.amount(*threshold) : kUsualThreshold;
    target->tolerance = tolerance;
  }

  // Those marked `Output` are checked. If none is, and there is no answer, all that are written
  // are.
  void choose_outputs(std::span<const JsonValue> entries, bool has_answers) {
    const std::vector<bool> marked = mapped(entries, [&](const JsonValue& entry) {
      const JsonValue* mark = document_.find(entry, "Output");
      return mark != nullptr && document_.constant(*mark).truth();
    });
    const bool takes_all = !has_answers && std::ranges::count(marked, true) == 0;
    for (size_t i = 0; i < entries.size(); ++i) {
      SourceArgument& argument = kernel_.arguments[i];
      if (argument.role == TensorRole::in || argument.answer || !(takes_all || marked[i])) continue;
      Tolerance tolerance = between_configurations(argument.element.type);
      if (const JsonValue* threshold = document_.find(entries[i], "ValidationThreshold")) {
        tolerance.absolute = document_.amount(*threshold);
      }
      argument.tolerance = tolerance;
    }
  }

  T1Document& document_;
  const python::Names& names_;
  python::Names size_names_;
  SourceKernel& kernel_;
  int arrays_ = 0;  // That have been matched with the formula.
};

}  // namespace

void read_arguments(T1Document& document, const python::Names& names, SourceKernel& kernel) {
  ArgumentReader(document, names, kernel).read();
}

}  // namespace kerntune
