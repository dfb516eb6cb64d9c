# Each source is a program that only a build of its name makes: ninja -C build lookup_bench
get_directory_property(options COMPILE_OPTIONS)
list(REMOVE_ITEM options -O0)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_link_libraries(${name} PRIVATE kerntune_server kerntune_client gRPC::grpc++)
endforeach()
