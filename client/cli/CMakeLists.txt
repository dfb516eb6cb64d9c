# Everything but main(), so that tests can link it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(kerntune_cli STATIC ${sources})
target_link_libraries(kerntune_cli PUBLIC kerntune_client kerntune_server kerntune_worker
                             nlohmann_json::nlohmann_json
                      PRIVATE CLI11::CLI11 spdlog::spdlog ZLIB::ZLIB)
kerntune_embed(kerntune_cli completion/kerntune.bash completion/kerntune.fish completion/kerntune.zsh)

add_executable(kerntune main.cpp)
target_link_libraries(kerntune PRIVATE kerntune_cli ${CMAKE_DL_LIBS})
add_dependencies(kerntune kerntune-runner)
