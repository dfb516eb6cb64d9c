find_package(PkgConfig REQUIRED)
# Only the core of prometheus-cpp: the rest would bring a second web server, and curl.
pkg_check_modules(HTTP REQUIRED IMPORTED_TARGET GLOBAL cpp-httplib prometheus-cpp-core)

kerntune_library(kerntune_page page kerntune_db kerntune_proto)
kerntune_embed(kerntune_page page/live.js page/style.css)
kerntune_library(kerntune_server . kerntune_page PkgConfig::HTTP OpenSSL::SSL)

# A fifth of the daemon's time would go to glibc's allocator. Sanitizers need their own.
if(NOT KERNTUNE_SANITIZERS)
  find_library(MIMALLOC_LIBRARY mimalloc REQUIRED)
  target_link_libraries(kerntune_server INTERFACE ${MIMALLOC_LIBRARY})
endif()
