find_package(PkgConfig REQUIRED)
# Only the core of prometheus-cpp: the rest would bring a second web server, and curl.
pkg_check_modules(HTTP REQUIRED IMPORTED_TARGET GLOBAL cpp-httplib prometheus-cpp-core)

# Each may use only those above it in this list.
kerntune_library(kerntune_cache cache kerntune_db kerntune_proto)
kerntune_library(kerntune_tuning tuning kerntune_cache)
kerntune_library(kerntune_farm farm kerntune_tuning)
kerntune_library(kerntune_rpc rpc kerntune_farm PkgConfig::HTTP)
kerntune_library(kerntune_page page kerntune_rpc OpenSSL::SSL)
kerntune_embed(kerntune_page page/live.js page/style.css)
kerntune_library(kerntune_server . kerntune_page)

# A fifth of the daemon's time would go to glibc's allocator. Sanitizers need their own.
if(NOT KERNTUNE_SANITIZERS)
  find_library(MIMALLOC_LIBRARY mimalloc REQUIRED)
  target_link_libraries(kerntune_server INTERFACE ${MIMALLOC_LIBRARY})
endif()
