find_package(PkgConfig REQUIRED)
# Only the core of prometheus-cpp: the rest would bring a second web server, and curl.
pkg_check_modules(HTTP REQUIRED IMPORTED_TARGET GLOBAL cpp-httplib prometheus-cpp-core)

kerntune_library(kerntune_server . kerntune_db kerntune_proto PkgConfig::HTTP)
