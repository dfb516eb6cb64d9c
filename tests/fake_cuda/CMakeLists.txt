# The libraries have a folder of their own, so that nothing finds them by accident.
function(fake_library target name)
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} PREFIX "" SUFFIX ""
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib
                        CXX_VISIBILITY_PRESET hidden)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
  # Kernels run at this code's speed, and sanitizers cannot follow its fibers.
  target_compile_options(${target} PRIVATE -O2 -fno-sanitize=all)
  # The devices' threads outlive a dlclose.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
endfunction()

file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.cpp machine/*.cpp)
fake_library(kerntune_fake_driver libcuda.so.1 ${driver_sources})

# Clang's alignment check misses copies of structs, which is how kernels load vectors.
find_program(KERNTUNE_FAKE_COMPILER NAMES g++ ${CMAKE_CXX_COMPILER} REQUIRED)
fake_library(kerntune_fake_nvrtc libnvrtc.so nvrtc/api.cpp nvrtc/compile.cpp)
target_compile_definitions(kerntune_fake_nvrtc PRIVATE
                           KERNTUNE_FAKE_COMPILER="${KERNTUNE_FAKE_COMPILER}"
                           KERNTUNE_FAKE_BUILTINS="${CMAKE_CURRENT_SOURCE_DIR}/device/builtins.h")

add_library(kerntune_fake_cuda INTERFACE)
add_dependencies(kerntune_fake_cuda kerntune_fake_driver kerntune_fake_nvrtc)
target_link_libraries(kerntune_fake_cuda INTERFACE kerntune_syntax ${CMAKE_DL_LIBS})
target_compile_definitions(kerntune_fake_cuda INTERFACE
                           KERNTUNE_FAKE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}"
                           KERNTUNE_FAKE_DRIVER="$<TARGET_FILE:kerntune_fake_driver>"
                           KERNTUNE_FAKE_NVRTC="$<TARGET_FILE:kerntune_fake_nvrtc>")

kerntune_test(fake_cuda_test kerntune_fake_cuda)
