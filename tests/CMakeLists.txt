find_package(Catch2 REQUIRED)

add_library(kerntune_catch STATIC catch_main.cpp)
target_link_libraries(kerntune_catch PUBLIC Catch2::Catch2)
target_include_directories(kerntune_catch PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(kerntune_catch PUBLIC KERNTUNE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           KERNTUNE_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
# Optimising assertion macros doubles the build time and gains nothing.
add_compile_options(-O0)
target_compile_options(kerntune_catch PRIVATE -O0)

# kerntune_test(NAME DEPENDENCY...) builds the current folder's sources as one test program.
function(kerntune_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_link_libraries(${name} PRIVATE kerntune_catch ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt */*/CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
