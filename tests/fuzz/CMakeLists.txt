# libFuzzer programs, which exist only in the build that ./run makes.
if(NOT KERNTUNE_SANITIZERS MATCHES "fuzzer-no-link")
  return()
endif()

function(kerntune_fuzzer name)
  add_executable(${name}_fuzzer EXCLUDE_FROM_ALL ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE ${ARGN})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
endfunction()

kerntune_fuzzer(kernel kerntune_syntax)
kerntune_fuzzer(schedule kerntune_tunable)
kerntune_fuzzer(expression kerntune_python)
kerntune_fuzzer(t1 kerntune_tunable)
kerntune_fuzzer(import kerntune_cache)
