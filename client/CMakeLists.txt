# What a C++ program needs to use a daemon.
kerntune_library(kerntune_client . kerntune_proto)

add_subdirectory(cli)
