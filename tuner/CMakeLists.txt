# Each layer may use only those above it in this list.
kerntune_library(kerntune_base base fmt::fmt OpenSSL::Crypto)
target_compile_definitions(kerntune_base PRIVATE KERNTUNE_VERSION="${PROJECT_VERSION}")
kerntune_library(kerntune_kernel kernel kerntune_base)
kerntune_library(kerntune_target target kerntune_kernel)
kerntune_library(kerntune_schedule schedule kerntune_target)
kerntune_library(kerntune_lower lower kerntune_schedule)
kerntune_library(kerntune_render render kerntune_lower ${CMAKE_DL_LIBS})
kerntune_library(kerntune_search search kerntune_render)
