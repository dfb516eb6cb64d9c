kerntune_library(kerntune_db . kerntune_tunable SQLite::SQLite3 ZLIB::ZLIB
                 nlohmann_json::nlohmann_json)
