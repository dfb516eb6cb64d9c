# The whole protocol in the tuner's own types, for the command line and the installed library.
kerntune_library(kerntune_client . kerntune_proto)

add_subdirectory(cli)
add_subdirectory(library)
