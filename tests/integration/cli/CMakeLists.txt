kerntune_test(cli_test kerntune_client kerntune_fake_cuda ${CMAKE_DL_LIBS})
add_dependencies(cli_test kerntune)
