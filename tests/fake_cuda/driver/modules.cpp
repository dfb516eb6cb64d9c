// Modules, their functions, and launches.
#include <dlfcn.h>
#include <elf.h>

#include <climits>
#include <cstring>

#include "tests/fake_cuda/driver/state.h"
#include "tests/support/temp_dir.h"

namespace fake_cuda {
namespace {

// An image comes without its size. It ends with its table of sections.
std::string read_image(const char* image) {
  require(std::strncmp(image, ELFMAG, SELFMAG) == 0, CUDA_ERROR_INVALID_IMAGE);
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  return {image, header.e_shoff + header.e_shnum * header.e_shentsize};
}

template <class T>
T* find_symbol(void* library, const std::string& name) {
  return static_cast<T*>(dlsym(library, name.c_str()));
}

// A cubin runs on its own major version only, from its minor version up.
CUresult check_architecture(void* library) {
  const auto* module = find_symbol<kt_double::Module>(library, "kt_double_module");
  if (module == nullptr) return CUDA_ERROR_INVALID_IMAGE;
  const int device = driver().capability;
  const bool runs = module->capability / 10 == device / 10 && module->capability <= device;
  return runs ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

bool fits(kt_double::Index size, kt_double::Index most) {
  return volume(size) > 0 && size.x <= most.x && size.y <= most.y && size.z <= most.z;
}

// The values are taken now, so the caller may change its variables before the kernel runs.
std::vector<std::vector<char>> copy_arguments(const kt_double::Kernel& kernel, void** arguments) {
  std::vector<std::vector<char>> values;
  for (size_t i = 0; kernel.parameter_bytes[i] != 0; ++i) {
    require(arguments != nullptr && arguments[i] != nullptr);
    const auto* value = static_cast<const char*>(arguments[i]);
    values.emplace_back(value, value + kernel.parameter_bytes[i]);
  }
  return values;
}

Stream::Work work_of(Context& context, Launch launch) {
  return [&context, launch = std::move(launch), allocations = context.allocations] {
    std::optional<Fault> fault = context.processor.run(launch);
    for (const auto& [address, memory] : allocations) {
      if (!fault && memory->slack_was_written()) {
        fault = Fault{CUDA_ERROR_ILLEGAL_ADDRESS, "a write just outside an allocation"};
      }
    }
    if (fault) fault->reason = launch.name + ": " + fault->reason;
    return fault;
  };
}

}  // namespace
}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return in_context([&](Context& context) {
    require(module != nullptr && image != nullptr);
    const kerntune::testing::TempDir folder;
    const std::string path = folder.write("module.so", read_image(static_cast<const char*>(image)));
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    require(library != nullptr, CUDA_ERROR_INVALID_IMAGE);
    const CUresult result = check_architecture(library);
    if (result != CUDA_SUCCESS) dlclose(library);
    require(result == CUDA_SUCCESS, result);
    context.modules.push_back({library});
    *module = &context.modules.back();
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return in_context([&](Context& context) {
    context.stream.synchronize();
    dlclose(find_handle(context.modules, module).library);
    context.functions.remove_if([&](const CUfunc_st& each) { return each.module == module; });
    context.modules.remove_if([&](const CUmod_st& each) { return &each == module; });
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return in_context([&](Context& context) {
    require(function != nullptr && name != nullptr);
    void* library = find_handle(context.modules, module).library;
    for (CUfunc_st& known : context.functions) {
      if (known.module != module || known.name != name) continue;
      *function = &known;
      return;
    }
    const auto* kernel =
        find_symbol<kt_double::Kernel>(library, std::string("kt_double_kernel_") + name);
    // A kernel that is not extern "C" goes by a mangled name.
    require(kernel != nullptr && dlsym(library, name) != nullptr, CUDA_ERROR_NOT_FOUND);
    context.functions.push_back({module, name, kernel});
    *function = &context.functions.back();
  });
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr* address, size_t* bytes, CUmodule module,
                              const char* name) {
  return in_context([&](Context& context) {
    require(name != nullptr);
    CUmod_st& loaded = find_handle(context.modules, module);
    void* variable = dlsym(loaded.library, name);
    Dl_info info{};
    void* symbol = nullptr;
    require(variable != nullptr && dladdr1(variable, &info, &symbol, RTLD_DL_SYMENT) != 0,
            CUDA_ERROR_NOT_FOUND);
    output(address) = reinterpret_cast<CUdeviceptr>(variable);
    output(bytes) = static_cast<const Elf64_Sym*>(symbol)->st_size;
    loaded.globals[*address] = {static_cast<unsigned char*>(variable), *bytes};
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return in_context([&](Context& context) {
    find_handle(context.functions, function);
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    require(value >= 0 && value <= driver().max_shared_bytes());
    function->max_shared_bytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
  return in_context([&](Context& context) {
    const kt_double::Kernel& kernel = *find_handle(context.functions, function).kernel;
    const kt_double::Index grid{grid_x, grid_y, grid_z};
    const kt_double::Index block{block_x, block_y, block_z};
    require(fits(grid, {INT_MAX, 65535, 65535}) && fits(block, {kBlockThreads, kBlockThreads, 64}));
    require(volume(block) <= std::min(kernel.max_threads, kBlockThreads));
    require(shared_bytes <= function->max_shared_bytes && extra == nullptr);
    void* library = function->module->library;
    Launch launch{.name = function->name,
                  .kernel = &kernel,
                  .module = find_symbol<kt_double::Module>(library, "kt_double_module"),
                  .shared = find_symbol<unsigned char*>(library, "kt_double_shared"),
                  .grid = grid,
                  .block = block,
                  .shared_bytes = shared_bytes,
                  .arguments = copy_arguments(kernel, arguments),
                  .number = function->launches++};
    find_stream(context, stream).submit(work_of(context, std::move(launch)));
  });
}
