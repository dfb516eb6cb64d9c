kerntune_test(cli_test kerntune_client ${CMAKE_DL_LIBS})
add_dependencies(cli_test kerntune)
