# Test data and expected results, for any device.
kerntune_library(kerntune_check check kerntune_evaluate kerntune_source)
# As one object, it would make the runner load the libraries of parts that it never calls.
set_target_properties(kerntune_check PROPERTIES UNITY_BUILD OFF)

# CUDA and OpenCL behind one interface. Their libraries are loaded at run time.
find_path(OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)
kerntune_library(kerntune_gpu gpu kerntune_base ${CMAKE_DL_LIBS})
target_include_directories(kerntune_gpu SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})

# Compiling, checking and timing. Free of gRPC.
kerntune_library(kerntune_device device kerntune_check kerntune_gpu kerntune_tunable
                 Threads::Threads)
# The agent, which talks to a server.
kerntune_library(kerntune_worker . kerntune_device kerntune_proto)

# The runner starts after every crash, so it links only what it uses.
file(GLOB runner_sources CONFIGURE_DEPENDS runner/*.cpp)
add_executable(kerntune-runner ${runner_sources} device/runner_protocol.cpp)
find_library(SECCOMP_LIBRARY seccomp REQUIRED)
target_link_libraries(kerntune-runner PRIVATE kerntune_check kerntune_gpu Threads::Threads
                      ${SECCOMP_LIBRARY})
target_link_options(kerntune-runner PRIVATE LINKER:--as-needed)
add_dependencies(kerntune_device kerntune-runner)
