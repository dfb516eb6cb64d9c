# Each layer may use only those above it in this list.
kerntune_library(kerntune_base base fmt::fmt OpenSSL::Crypto Threads::Threads)
target_compile_definitions(kerntune_base PRIVATE KERNTUNE_VERSION="${PROJECT_VERSION}")
kerntune_library(kerntune_kernel kernel kerntune_base)
# As one object each, these would make the runner load OpenSSL, which it never calls.
set_target_properties(kerntune_base kerntune_kernel PROPERTIES UNITY_BUILD OFF)
kerntune_library(kerntune_syntax kernel/syntax kerntune_kernel nlohmann_json::nlohmann_json)
kerntune_library(kerntune_evaluate kernel/evaluate kerntune_kernel)
kerntune_library(kerntune_target target kerntune_kernel)
kerntune_library(kerntune_pipeline pipeline kerntune_target)
kerntune_library(kerntune_schedule schedule kerntune_pipeline)
kerntune_library(kerntune_lower lower kerntune_schedule)
kerntune_library(kerntune_render render kerntune_lower ${CMAKE_DL_LIBS})
kerntune_library(kerntune_search search kerntune_base)
kerntune_library(kerntune_space "space;space/cpu;space/gpu" kerntune_schedule kerntune_search)
kerntune_library(kerntune_tunable tunable kerntune_render kerntune_space kerntune_syntax)

find_package(Eigen3 REQUIRED NO_MODULE)
find_library(XGBOOST_LIBRARY xgboost REQUIRED)
target_link_libraries(kerntune_search PRIVATE Eigen3::Eigen ${XGBOOST_LIBRARY})

find_path(UTF8CPP_DIR utf8.h PATH_SUFFIXES utf8cpp REQUIRED)
target_include_directories(kerntune_base SYSTEM PRIVATE ${UTF8CPP_DIR})
target_include_directories(kerntune_syntax SYSTEM PRIVATE ${UTF8CPP_DIR})
