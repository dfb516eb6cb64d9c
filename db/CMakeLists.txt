kerntune_library(kerntune_db . kerntune_search SQLite::SQLite3 ZLIB::ZLIB
                 nlohmann_json::nlohmann_json)
