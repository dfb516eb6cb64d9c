cmake_minimum_required(VERSION 3.25)
project(kerntune VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

option(KERNTUNE_BUILD_TESTS "Build the tests" ON)
set(KERNTUNE_SANITIZERS "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-sign-compare)
# GCC 12 reports overlapping copies that cannot happen inside std::string (GCC bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
# A unity build compiles each folder as one source, so that a name clash does not depend on where a
# batch happens to end. GCC then takes every source for a header, and warns about private types.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(CMAKE_UNITY_BUILD)
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()
if(KERNTUNE_SANITIZERS)
  add_compile_options(-fsanitize=${KERNTUNE_SANITIZERS} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${KERNTUNE_SANITIZERS})
endif()

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(ZLIB REQUIRED)
# In this order: gRPC's own package file looks for a Protobuf one that Debian does not ship.
find_package(Protobuf REQUIRED)
find_package(gRPC CONFIG REQUIRED)

# kerntune_library(NAME FOLDERS DEPENDENCY...) builds the sources directly in a list of folders.
function(kerntune_library name folders)
  list(TRANSFORM folders APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS ${folders})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

# kerntune_embed(NAME FILE...) offers each file to NAME as a string literal, "embedded/FILE.inc".
function(kerntune_embed name)
  foreach(file ${ARGN})
    file(READ ${file} text)
    cmake_path(GET file FILENAME short)
    file(CONFIGURE OUTPUT embedded/${short}.inc CONTENT "R\"embedded(@text@)embedded\"" @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  endforeach()
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

add_subdirectory(tuner)
add_subdirectory(proto)
add_subdirectory(db)
add_subdirectory(server)
add_subdirectory(worker)
add_subdirectory(client)
include(deploy/install.cmake)

if(KERNTUNE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
