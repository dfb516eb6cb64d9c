kerntune_library(kerntune_server . kerntune_db kerntune_proto)
