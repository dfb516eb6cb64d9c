kerntune_test(farm_test SQLite::SQLite3 nlohmann_json::nlohmann_json)
target_sources(farm_test PRIVATE ../cli/sandbox.cpp)
add_dependencies(farm_test kerntune)
